import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.Partition;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat;
import org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe;

/** Adds to HiveReader the tables of a metastore, through the client of Hive 4. */
record HiveTableReader(HiveReader folders) {
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol();
    protocol.serve("rows", new HiveTableReader(new HiveReader(arguments[0]))::read);
  }

  private List<List<Object>> read(JsonNode request) throws Exception {
    if (!request.has("metastore")) {
      return folders.read(Query.of(request));
    }
    var conf = MetastoreConf.newMetastoreConf();
    conf.set("metastore.thrift.uris", request.get("metastore").asText());
    String[] name = request.required("table").asText().split("\\.", 2);
    try (var client = new HiveMetaStoreClient(conf)) {
      Table table = client.getTable(new GetTableRequest(name[0], name[1]));
      if (table.getPartitionKeysSize() == 0) {
        return scan(request, table, table.getSd());
      }
      List<List<Object>> rows = new ArrayList<>();
      for (Partition partition : client.listPartitions(name[0], name[1], (short) -1)) {
        List<Object> keys = keys(table, partition);
        for (List<Object> row : scan(request, table, partition.getSd())) {
          rows.add(Stream.concat(row.stream(), keys.stream()).toList());
        }
      }
      return rows;
    }
  }

  private List<List<Object>> scan(JsonNode request, Table table, StorageDescriptor storage)
      throws Exception {
    // Hive would use whichever classes are named here.
    if (!MapredParquetInputFormat.class.getName().equals(storage.getInputFormat())
        || !ParquetHiveSerDe.class.getName().equals(storage.getSerdeInfo().getSerializationLib())) {
      throw new IllegalArgumentException("not stored as Parquet: " + storage);
    }
    // A partition that has not followed its table's columns would hide the new ones.
    if (!storage.getCols().equals(table.getSd().getCols())) {
      throw new IllegalArgumentException("not the table's columns: " + storage);
    }
    List<String> names = table.getSd().getCols().stream().map(FieldSchema::getName).toList();
    List<String> types = table.getSd().getCols().stream().map(FieldSchema::getType).toList();
    var filter = Filter.of(request, names, types);
    return folders.read(new Query(storage.getLocation(), names, types, filter));
  }

  private static List<Object> keys(Table table, Partition partition) {
    List<Object> keys = new ArrayList<>();
    for (FieldSchema key : table.getPartitionKeys()) {
      String text = partition.getValues().get(keys.size());
      boolean missing = text.equals("__HIVE_DEFAULT_PARTITION__");
      Object value = missing ? null : HiveValues.cast(text, key.getType());
      keys.add(HiveValues.of(value, HiveValues.inspector(key.getType())));
    }
    return keys;
  }
}
