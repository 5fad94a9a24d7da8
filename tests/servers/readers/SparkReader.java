import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.lit;

import java.io.IOException;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.CharVarcharUtils;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.*;

/** Reads a folder with Spark 3 or 4, whose Parquet settings are left at their defaults. */
record SparkReader(SparkSession spark) {
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol();
    var reader = new SparkReader(SparkSession.builder()
        .master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate());
    protocol.serve("rows", request -> reader.read(Query.of(request)));
  }

  private List<List<Object>> read(Query query) throws IOException {
    var declared = new StructType();
    for (String name : query.names()) {
      declared = declared.add(name, query.types().get(declared.length()));
    }
    // Only tables may have char and varchar columns.
    StructType schema = CharVarcharUtils.replaceCharVarcharWithStringInSchema(declared);
    List<List<Object>> rows = new ArrayList<>();
    // One by one, since Spark would order the files by size.
    for (FileStatus file : query.files(spark.sparkContext().hadoopConfiguration())) {
      String glob = file.getPath().toString().replaceAll("[\\\\{}\\[\\]*?]", "\\\\$0");
      var frame = spark.read().schema(schema).parquet(glob);
      if (query.filter() != null) {
        frame = frame.where(condition(query.filter(), schema));
      }
      // Internal rows keep the order of maps, and do not pass through Java's Julian calendar.
      for (InternalRow row : frame.queryExecution().executedPlan().executeCollect()) {
        rows.add(fields(row, declared));
      }
    }
    return rows;
  }

  private static Column condition(Filter filter, StructType schema) {
    StructField field = schema.fields()[filter.column()];
    Column column = col("`" + field.name().replace("`", "``") + "`");
    Column value = lit(filter.value()).cast(field.dataType());
    return switch (filter.op()) {
      case '<' -> column.lt(value);
      case '>' -> column.gt(value);
      default -> column.equalTo(value);
    };
  }

  private static List<Object> fields(InternalRow row, StructType struct) {
    List<Object> values = new ArrayList<>();
    for (StructField field : struct.fields()) {
      values.add(canonical(row.get(values.size(), field.dataType()), field.dataType()));
    }
    return values;
  }

  private static List<Object> items(ArrayData array, DataType type) {
    return IntStream.range(0, array.numElements())
        .mapToObj(index -> canonical(array.get(index, type), type))
        .toList();
  }

  private static Object canonical(Object value, DataType type) {
    if (value == null) {
      return null;
    } else if (type instanceof StructType struct) {
      return fields((InternalRow) value, struct);
    } else if (type instanceof ArrayType array) {
      return items((ArrayData) value, array.elementType());
    } else if (type instanceof MapType map) {
      List<Object> keys = items(((MapData) value).keyArray(), map.keyType());
      List<Object> values = items(((MapData) value).valueArray(), map.valueType());
      return IntStream.range(0, keys.size())
          .mapToObj(index -> Arrays.asList(keys.get(index), values.get(index)))
          .toList();
    } else if (type instanceof FloatType || type instanceof DoubleType) {
      return Canonical.number(((Number) value).doubleValue());
    } else if (type instanceof DecimalType decimal) {
      return Canonical.decimal(((Decimal) value).toJavaBigDecimal(), decimal.scale());
    } else if (type instanceof CharType) {
      return Canonical.unpadded(value.toString());
    } else if (type instanceof BinaryType) {
      return Canonical.binary((byte[]) value);
    } else if (type instanceof DateType) {
      return LocalDate.ofEpochDay((Integer) value).toString();
    } else if (type instanceof TimestampType) {
      return Canonical.timestamp((Long) value);
    }
    return value instanceof Number || value instanceof Boolean ? value : value.toString();
  }
}
