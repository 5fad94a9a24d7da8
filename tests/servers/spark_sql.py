"""Run SQL in a local Spark session through a Hive metastore.

Usage: spark_sql.py METASTORE_URI HIVE_JARS_FOLDER

Reads a JSON array of statements and prints a JSON array with the rows of each.
"""

import json
import math
import os
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession


def warehouse_of(metastore: str) -> str:
    """Ask the metastore for its warehouse, in binary Thrift.

    Spark puts new databases in a warehouse of its own, fixed before it connects.
    """

    def text(value: bytes) -> bytes:
        return struct.pack(">i", len(value)) + value

    call = text(b"get_config_value") + bytes(4)  # The name and sequence number.
    arguments = b"\x0b\x00\x01" + text(b"metastore.warehouse.dir") + b"\x00"
    success = b"\x80\x01\x00\x02" + call + b"\x0b\x00\x00"
    uri = urlsplit(metastore)
    with socket.create_connection((uri.hostname, uri.port or 9083), 60) as connection:
        connection.sendall(b"\x80\x01\x00\x01" + call + arguments)
        with connection.makefile("rb") as reply:
            if reply.read(len(success)) != success:
                sys.exit(f"{metastore} did not name its warehouse")
            (length,) = struct.unpack(">i", reply.read(4))
            return reply.read(length + 1)[:length].decode()


def start_session(metastore: str, jars: Path, scratch: Path) -> SparkSession:
    java_options = [
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        f'"-Djava.io.tmpdir={scratch}"',
    ]
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(java_options),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(scratch),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": warehouse_of(metastore),
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.hive.metastore.version": "4.0.1",
        "spark.sql.hive.metastore.jars": "path",
        "spark.sql.hive.metastore.jars.path": f"file://{jars}/*.jar",
        "spark.hadoop.hive.metastore.uris": metastore,
        "spark.hadoop.hive.exec.scratchdir": str(scratch / "hive"),
        # The test cluster has one DataNode.
        "spark.hadoop.dfs.replication": "1",
    }
    builder = SparkSession.Builder()
    for key, value in settings.items():
        builder = builder.config(key, value)
    session: SparkSession = builder.getOrCreate()
    return session


def plain(value: object) -> object:
    """Return the value if JSON can hold it, or else its text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, str | int) else str(value)


def run(session: SparkSession, statement: str) -> list[list[object]]:
    try:
        rows = session.sql(statement).collect()
    except PySparkException as error:
        sys.exit(f"failed: {statement}\n{error}")
    return [[plain(value) for value in row] for row in rows]


def main() -> None:
    metastore, jars = sys.argv[1:]
    statements = json.load(sys.stdin)
    # The JVM inherits standard output; keep it for the result alone.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ.update(
        TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    time.tzset()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        session = start_session(metastore, Path(jars), Path(scratch))
        try:
            results = [run(session, statement) for statement in statements]
        finally:
            session.stop()
    with output:
        print(json.dumps(results), file=output)


if __name__ == "__main__":
    main()
