import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;

/** Looks keys up in a folder's site files with Hadoop's own Configuration. */
final class HadoopConf {
  public static void main(String[] arguments) throws IOException {
    new Protocol().serve("values", HadoopConf::values);
  }

  private static Map<String, String> values(JsonNode request) {
    var conf = new Configuration(false);
    for (String name : List.of("core-site.xml", "hdfs-site.xml")) {
      var file = new File(request.required("folder").asText(), name).getAbsoluteFile();
      if (file.exists()) {
        conf.addResource(new Path(file.toURI()));
      }
    }
    request.path("properties").fields()
        .forEachRemaining(property -> conf.set(property.getKey(), property.getValue().asText()));
    Map<String, String> values = new LinkedHashMap<>();
    for (JsonNode key : request.required("keys")) {
      values.put(key.asText(), conf.getTrimmed(key.asText()));
    }
    return values;
  }
}
