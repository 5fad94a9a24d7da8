package org.apache.hadoop.hive.ql.exec;

import org.apache.hive.com.esotericsoftware.kryo.serializers.CollectionSerializer;

/**
 * Stands in for the one class that ties Hive 3's readers to Java 8: it looks up private fields of
 * ArrayList's sublists whenever a plan or a filter is serialized. Ours hold no sublists.
 */
final class SerializationUtilities$ArrayListSubListSerializer extends CollectionSerializer {}
