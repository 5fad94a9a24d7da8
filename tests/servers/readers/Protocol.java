import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Answers a JSON array of requests with a JSON array of results. */
final class Protocol {
  interface Handler {
    Object answer(JsonNode request) throws Exception;
  }

  private final PrintStream output = System.out;

  /** Keeps standard output for the results alone. */
  Protocol() {
    System.setOut(System.err);
  }

  /** Prints each answer under the key, and exits whatever threads a library has left running. */
  void serve(String key, Handler handler) throws IOException {
    var json = new ObjectMapper();
    List<Object> results = new ArrayList<>();
    for (JsonNode request : json.readValue(System.in, JsonNode[].class)) {
      try {
        results.add(Map.of(key, handler.answer(request)));
      } catch (Exception | LinkageError | AssertionError error) {
        results.add(Map.of("error", describe(error)));
      }
    }
    output.write(json.writeValueAsBytes(results));
    output.println();
    System.exit(output.checkError() ? 1 : 0);
  }

  private static String describe(Throwable error) {
    var causes = new StringJoiner("\ncaused by ");
    for (; error != null; error = error.getCause()) {
      causes.add(error.toString());
    }
    return causes.toString();
  }
}
