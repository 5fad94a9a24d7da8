import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;

/** Which columns and rows to read from the files of a folder. The filter may be null. */
record Query(String folder, List<String> names, List<String> types, Filter filter) {
  static Query of(JsonNode request) {
    List<String> names = new ArrayList<>();
    List<String> types = new ArrayList<>();
    for (JsonNode column : request.required("columns")) {
      names.add(column.required(0).asText());
      types.add(column.required(1).asText());
    }
    var filter = Filter.of(request, names, types);
    return new Query(request.required("path").asText(), names, types, filter);
  }

  /** The data files directly in the folder, in name order. */
  List<FileStatus> files(Configuration conf) throws IOException {
    var path = new Path(folder);
    return Arrays.stream(path.getFileSystem(conf).listStatus(path))
        .filter(file -> file.isFile() && !file.getPath().getName().matches("(?s)[._].*"))
        .sorted()
        .toList();
  }

  /** The rows that match, for readers that only skip what cannot match. */
  List<List<Object>> matching(List<List<Object>> rows) {
    return filter == null ? rows : rows.stream().filter(filter::accepts).toList();
  }
}
