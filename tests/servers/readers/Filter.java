import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;

/** A comparison of the column at an index with the text of a canonical value. */
record Filter(int column, String type, char op, String value) {
  /** The request's filter, or null. */
  static Filter of(JsonNode request, List<String> names, List<String> types) {
    if (!request.hasNonNull("filter")) {
      return null;
    }
    JsonNode filter = request.get("filter");
    int column = names.indexOf(filter.required("column").asText());
    String op = filter.required("op").asText();
    if (column < 0 || !op.matches("[<=>]") || !filter.hasNonNull("value")) {
      throw new IllegalArgumentException("bad filter: " + filter);
    }
    return new Filter(column, types.get(column), op.charAt(0), filter.get("value").asText());
  }

  /** Whether a row of canonical values matches. Null and NaN never do. */
  boolean accepts(List<Object> row) {
    if (row.get(column) == null) {
      return false;
    }
    String text = row.get(column).toString();
    return switch (type.replaceFirst("\\(.*", "")) {
      case "float", "double" -> holds(Double.parseDouble(text), Double.parseDouble(value));
      case "tinyint", "smallint", "int", "bigint", "decimal" ->
          holds(new BigDecimal(text).compareTo(new BigDecimal(value)), 0);
      // Booleans, dates and timestamps sort as their text does.
      default -> holds(Arrays.compareUnsigned(text.getBytes(UTF_8), value.getBytes(UTF_8)), 0);
    };
  }

  private boolean holds(double left, double right) {
    return op == '<' ? left < right : op == '>' ? left > right : left == right;
  }
}
