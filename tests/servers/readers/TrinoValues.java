import com.google.common.collect.Lists;
import io.airlift.slice.Slices;
import io.trino.spi.block.Block;
import io.trino.spi.type.*;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.hive.serde2.typeinfo.*;

/** Converts between Trino's types and values, and Hive's types and canonical values. */
final class TrinoValues {
  private static final TypeOperators OPERATORS = new TypeOperators();

  static Type type(String hive) {
    return type(TypeInfoUtils.getTypeInfoFromTypeString(hive));
  }

  /** As the Hive connector maps types with hive.timestamp-precision=MICROSECONDS. */
  private static Type type(TypeInfo hive) {
    if (hive instanceof ListTypeInfo list) {
      return new ArrayType(type(list.getListElementTypeInfo()));
    } else if (hive instanceof MapTypeInfo map) {
      return new MapType(type(map.getMapKeyTypeInfo()), type(map.getMapValueTypeInfo()), OPERATORS);
    } else if (hive instanceof StructTypeInfo struct) {
      return RowType.from(struct.getAllStructFieldNames().stream()
          .map(name -> RowType.field(name, type(struct.getStructFieldTypeInfo(name))))
          .toList());
    } else if (hive instanceof DecimalTypeInfo decimal) {
      return DecimalType.createDecimalType(decimal.precision(), decimal.scale());
    } else if (hive instanceof CharTypeInfo text) {
      return CharType.createCharType(text.getLength());
    } else if (hive instanceof VarcharTypeInfo text) {
      return VarcharType.createVarcharType(text.getLength());
    }
    return switch (hive.getTypeName()) {
      case "boolean" -> BooleanType.BOOLEAN;
      case "tinyint" -> TinyintType.TINYINT;
      case "smallint" -> SmallintType.SMALLINT;
      case "int" -> IntegerType.INTEGER;
      case "bigint" -> BigintType.BIGINT;
      case "float" -> RealType.REAL;
      case "double" -> DoubleType.DOUBLE;
      case "string" -> VarcharType.VARCHAR;
      case "binary" -> VarbinaryType.VARBINARY;
      case "date" -> DateType.DATE;
      case "timestamp" -> TimestampType.TIMESTAMP_MICROS;
      default -> throw new IllegalArgumentException("unknown type: " + hive);
    };
  }

  /** A canonical value's text, in the form that Trino's predicates hold. */
  static Object literal(String text, Type type) {
    if (type instanceof DecimalType decimal) {
      var unscaled = new BigDecimal(text).setScale(decimal.getScale()).unscaledValue();
      return decimal.isShort() ? unscaled.longValueExact() : Int128.valueOf(unscaled);
    } else if (type instanceof TimestampType) {
      Instant time = Canonical.TIMESTAMP.parse(text, Instant::from);
      return time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
    }
    return switch (type.getBaseName()) {
      case "boolean" -> Boolean.valueOf(text);
      case "real" -> (long) Float.floatToIntBits(Float.parseFloat(text));
      case "double" -> Double.valueOf(text);
      case "char", "varchar" -> Slices.utf8Slice(text);
      case "date" -> LocalDate.parse(text).toEpochDay();
      default -> Long.valueOf(text);
    };
  }

  static Object of(Type type, Block block, int position) {
    if (block.isNull(position)) {
      return null;
    } else if (type.getJavaType() == Block.class) {
      return nested(type, (Block) type.getObject(block, position));
    }
    Object value = type.getObjectValue(null, block, position);
    if (value instanceof Float || value instanceof Double) {
      return Canonical.number(((Number) value).doubleValue());
    } else if (value instanceof SqlDecimal decimal) {
      return Canonical.decimal(decimal.toBigDecimal(), decimal.getScale());
    } else if (type instanceof CharType) {
      return Canonical.unpadded((String) value);
    } else if (value instanceof SqlVarbinary binary) {
      return Canonical.binary(binary.getBytes());
    }
    return value instanceof SqlDate || value instanceof SqlTimestamp ? value.toString() : value;
  }

  /** The block holds a list's items, a struct's fields, or a map's keys and values in turn. */
  private static List<?> nested(Type type, Block block) {
    List<Type> parts = type.getTypeParameters();
    List<Object> values = IntStream.range(0, block.getPositionCount())
        .mapToObj(index -> of(parts.get(index % parts.size()), block, index))
        .toList();
    return type instanceof MapType ? Lists.partition(values, 2) : values;
  }
}
