<?xml version="1.0" encoding="UTF-8"?>
<!-- What a secured NameNode, DataNode or metastore has beyond its usual settings. -->
<configuration>
  <property><name>hadoop.security.authentication</name><value>kerberos</value></property>
  <property><name>hadoop.rpc.protection</name><value>${unmoor.protection}</value></property>

  <property><name>dfs.block.access.token.enable</name><value>true</value></property>
  <property><name>dfs.data.transfer.protection</name><value>privacy</value></property>
  <property><name>ignore.secure.ports.for.testing</name><value>true</value></property>
  <property><name>dfs.namenode.kerberos.principal</name><value>hdfs/localhost@UNMOOR.TEST</value></property>
  <property><name>dfs.namenode.keytab.file</name><value>${unmoor.kdc}/servers.keytab</value></property>
  <property><name>dfs.datanode.kerberos.principal</name><value>hdfs/localhost@UNMOOR.TEST</value></property>
  <property><name>dfs.datanode.keytab.file</name><value>${unmoor.kdc}/servers.keytab</value></property>

  <property><name>metastore.sasl.enabled</name><value>true</value></property>
  <property><name>metastore.kerberos.principal</name><value>hive/localhost@UNMOOR.TEST</value></property>
  <property><name>metastore.kerberos.keytab.file</name><value>${unmoor.kdc}/servers.keytab</value></property>

  <!-- The metastore acts as each of its clients. -->
  <property><name>hadoop.proxyuser.hive.hosts</name><value>*</value></property>
  <property><name>hadoop.proxyuser.hive.users</name><value>*</value></property>
</configuration>
