import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.hive.common.type.Date;
import org.apache.hadoop.hive.common.type.HiveChar;
import org.apache.hadoop.hive.common.type.HiveDecimal;
import org.apache.hadoop.hive.common.type.HiveVarchar;
import org.apache.hadoop.hive.common.type.Timestamp;
import org.apache.hadoop.hive.serde2.objectinspector.ListObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.MapObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspectorConverters;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.PrimitiveObjectInspectorFactory;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;

/** Converts between Hive's values and canonical ones. */
final class HiveValues {
  static ObjectInspector inspector(String type) {
    var info = TypeInfoUtils.getTypeInfoFromTypeString(type);
    return TypeInfoUtils.getStandardJavaObjectInspectorFromTypeInfo(info);
  }

  /** Hive's cast of text to the type. */
  static Object cast(String text, String type) {
    var from = PrimitiveObjectInspectorFactory.javaStringObjectInspector;
    return ObjectInspectorConverters.getConverter(from, inspector(type)).convert(text);
  }

  static List<Object> fields(Object value, StructObjectInspector struct) {
    return struct.getAllStructFieldRefs().stream()
        .map(field -> of(struct.getStructFieldData(value, field), field.getFieldObjectInspector()))
        .toList();
  }

  static Object of(Object value, ObjectInspector inspector) {
    if (value == null) {
      return null;
    } else if (inspector instanceof StructObjectInspector struct) {
      return fields(value, struct);
    } else if (inspector instanceof ListObjectInspector list) {
      List<?> items = list.getList(value);
      var item = list.getListElementObjectInspector();
      return items == null ? null : items.stream().map(each -> of(each, item)).toList();
    } else if (inspector instanceof MapObjectInspector map) {
      var entries = map.getMap(value);
      return entries == null ? null : entries.entrySet().stream()
          .map(entry -> Arrays.asList(
              of(entry.getKey(), map.getMapKeyObjectInspector()),
              of(entry.getValue(), map.getMapValueObjectInspector())))
          .toList();
    }
    var primitive = (PrimitiveObjectInspector) inspector;
    return scalar(primitive.getPrimitiveJavaObject(value), primitive);
  }

  private static Object scalar(Object value, PrimitiveObjectInspector inspector) {
    if (value instanceof Float || value instanceof Double) {
      return Canonical.number(((Number) value).doubleValue());
    } else if (value instanceof HiveDecimal decimal) {
      return Canonical.decimal(decimal.bigDecimalValue(), inspector.scale());
    } else if (value instanceof HiveChar text) {
      return text.getStrippedValue();
    } else if (value instanceof byte[] bytes) {
      return Canonical.binary(bytes);
    } else if (value instanceof Timestamp time) {
      // From Hive's own text, which is what its users see.
      return time.toString().split("\\.")[0] + ".%06d".formatted(time.getNanos() / 1000);
    }
    return value instanceof HiveVarchar || value instanceof Date ? value.toString() : value;
  }
}
