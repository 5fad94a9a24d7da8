import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.hive.ql.exec.SerializationUtilities;
import org.apache.hadoop.hive.ql.exec.Utilities;
import org.apache.hadoop.hive.ql.exec.vector.VectorExtractRow;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatchCtx;
import org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat;
import org.apache.hadoop.hive.ql.io.parquet.VectorizedParquetInputFormat;
import org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe;
import org.apache.hadoop.hive.ql.plan.ExprNodeColumnDesc;
import org.apache.hadoop.hive.ql.plan.ExprNodeConstantDesc;
import org.apache.hadoop.hive.ql.plan.ExprNodeGenericFuncDesc;
import org.apache.hadoop.hive.ql.plan.MapWork;
import org.apache.hadoop.hive.ql.plan.TableScanDesc;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDF;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDFOPEqual;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDFOPGreaterThan;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDFOPLessThan;
import org.apache.hadoop.hive.serde2.AbstractSerDe;
import org.apache.hadoop.hive.serde2.ColumnProjectionUtils;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspectorUtils;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoFactory;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;

/** Scans a folder as Hive 3 or 4 does. Its argument is "row" or "vector". */
final class HiveReader {
  private final JobConf defaults = new JobConf();
  private final boolean vectorized;

  HiveReader(String mode) {
    vectorized = mode.equals("vector");
    defaults.size(); // Loads the defaults once, rather than in every copy.
  }

  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol();
    var reader = new HiveReader(arguments[0]);
    protocol.serve("rows", request -> reader.read(Query.of(request)));
  }

  List<List<Object>> read(Query query) throws Exception {
    var table = new Properties();
    table.setProperty("columns", String.join(",", query.names()));
    table.setProperty("columns.types", String.join(":", query.types()));
    JobConf job = job(query, table);
    AbstractSerDe serde = new ParquetHiveSerDe();
    serde.initialize(job, table, null);
    List<List<Object>> rows = new ArrayList<>();
    for (FileStatus file : query.files(job)) {
      var split = new FileSplit(file.getPath(), 0, file.getLen(), (String[]) null);
      if (vectorized) {
        readBatches(split, job, serde, rows);
      } else {
        readRows(split, job, serde, rows);
      }
    }
    return query.matching(rows);
  }

  /** What Hive's planner hands to a table scan. */
  private JobConf job(Query query, Properties table) {
    var job = new JobConf(defaults);
    table.forEach((key, value) -> job.set((String) key, (String) value));
    List<Integer> ids = IntStream.range(0, query.names().size()).boxed().toList();
    ColumnProjectionUtils.appendReadColumns(job, ids);
    job.set(ColumnProjectionUtils.READ_COLUMN_NAMES_CONF_STR, table.getProperty("columns"));
    if (query.filter() != null) {
      String filter = SerializationUtilities.serializeExpression(comparison(query));
      job.set(TableScanDesc.FILTER_EXPR_CONF_STR, filter);
    }
    return job;
  }

  private static ExprNodeGenericFuncDesc comparison(Query query) {
    Filter filter = query.filter();
    var type = TypeInfoUtils.getTypeInfoFromTypeString(filter.type());
    GenericUDF op = switch (filter.op()) {
      case '<' -> new GenericUDFOPLessThan();
      case '>' -> new GenericUDFOPGreaterThan();
      default -> new GenericUDFOPEqual();
    };
    var column = new ExprNodeColumnDesc(type, query.names().get(filter.column()), "t", false);
    var value = new ExprNodeConstantDesc(type, HiveValues.cast(filter.value(), filter.type()));
    return new ExprNodeGenericFuncDesc(
        TypeInfoFactory.booleanTypeInfo, op, new ArrayList<>(List.of(column, value)));
  }

  private static void readRows(
      FileSplit split, JobConf job, AbstractSerDe serde, List<List<Object>> rows) throws Exception {
    var inspector = (StructObjectInspector) serde.getObjectInspector();
    try (var reader = new MapredParquetInputFormat().getRecordReader(split, job, Reporter.NULL)) {
      var row = reader.createValue();
      while (reader.next(reader.createKey(), row)) {
        rows.add(HiveValues.fields(serde.deserialize(row), inspector));
      }
    }
  }

  private static void readBatches(
      FileSplit split, JobConf job, AbstractSerDe serde, List<List<Object>> rows) throws Exception {
    var inspector = (StructObjectInspector) ObjectInspectorUtils.getStandardObjectInspector(
        serde.getObjectInspector(), ObjectInspectorUtils.ObjectInspectorCopyOption.WRITABLE);
    planBatches(job, inspector);
    // Hive's own way from batches to the rows that it sends to a user.
    var extractor = new VectorExtractRow();
    var row = new Object[inspector.getAllStructFieldRefs().size()];
    extractor.init(inspector, IntStream.range(0, row.length).boxed().toList());
    var format = new VectorizedParquetInputFormat();
    try (var reader = format.getRecordReader(split, job, Reporter.NULL)) {
      VectorizedRowBatch batch = reader.createValue();
      while (reader.next(reader.createKey(), batch)) {
        for (int index = 0; index < batch.size; index++) {
          extractor.extractRow(batch, index, row);
          rows.add(HiveValues.fields(row, inspector));
        }
      }
    }
  }

  /** The vectorized reader takes the shape of its batches from the query's plan. */
  private static void planBatches(JobConf job, StructObjectInspector row) throws Exception {
    var batches = new VectorizedRowBatchCtx();
    batches.init(row, new String[0]);
    var plan = new MapWork();
    plan.setVectorMode(true);
    plan.setVectorizedRowBatchCtx(batches);
    job.set("hive.exec.plan", "/plan"); // Only its key in Hive's cache of plans.
    Utilities.setMapWork(job, plan);
  }
}
