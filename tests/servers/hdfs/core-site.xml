<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:${unmoor.port}</value></property>
  <property><name>hadoop.tmp.dir</name><value>${unmoor.dir}</value></property>

  <!-- A DataNode finds a NameNode that starts late, or restarts, at once. -->
  <property><name>ipc.client.connect.retry.interval</name><value>100</value></property>
  <property><name>ipc.client.connect.max.retries</name><value>600</value></property>
</configuration>
