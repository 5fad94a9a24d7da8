<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>dfs.replication</name><value>1</value></property>

  <!-- Every other port is ephemeral and on loopback. -->
  <property><name>dfs.namenode.http-address</name><value>127.0.0.1:0</value></property>
  <property><name>dfs.datanode.address</name><value>127.0.0.1:0</value></property>
  <property><name>dfs.datanode.ipc.address</name><value>127.0.0.1:0</value></property>
  <property><name>dfs.datanode.http.address</name><value>127.0.0.1:0</value></property>
  <property><name>dfs.datanode.hostname</name><value>127.0.0.1</value></property>
  <property><name>dfs.namenode.datanode.registration.ip-hostname-check</name><value>false</value></property>

  <!-- Recover quickly from a restart. -->
  <property><name>dfs.heartbeat.interval</name><value>1s</value></property>
  <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>
  <property><name>dfs.namenode.safemode.recheck.interval</name><value>100</value></property>

  <!-- Small blocks let a small file span several. -->
  <property><name>dfs.namenode.fs-limits.min-block-size</name><value>0</value></property>
</configuration>
