import java.math.BigDecimal;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoUnit;
import java.util.HexFormat;

/** The forms that all readers give to values. */
final class Canonical {
  static final DateTimeFormatter TIMESTAMP =
      DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS").withZone(ZoneOffset.UTC);

  static Object number(double value) {
    return Double.isFinite(value) ? value : Double.toString(value);
  }

  static String decimal(BigDecimal value, int scale) {
    return value.setScale(scale).toPlainString();
  }

  static String unpadded(String value) {
    return value.replaceFirst(" +\\z", "");
  }

  static String binary(byte[] value) {
    return HexFormat.of().formatHex(value);
  }

  static String timestamp(long micros) {
    return TIMESTAMP.format(Instant.EPOCH.plus(micros, ChronoUnit.MICROS));
  }
}
