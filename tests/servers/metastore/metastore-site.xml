<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>metastore.thrift.bind.host</name><value>127.0.0.1</value></property>
  <property><name>metastore.warehouse.dir</name><value>${unmoor.warehouse}</value></property>
  <property><name>javax.jdo.option.ConnectionURL</name><value>jdbc:derby:db;create=true</value></property>

  <!-- The defaults name classes that only a full Hive has. -->
  <property><name>metastore.expression.proxy</name><value>org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy</value></property>
  <property><name>metastore.task.threads.always</name><value>org.apache.hadoop.hive.metastore.events.EventCleanerTask</value></property>
  <property><name>metastore.async.log.enabled</name><value>false</value></property>

  <!-- No background work changes a table behind a test's back. -->
  <property><name>metastore.housekeeping.threads.on</name><value>false</value></property>
</configuration>
