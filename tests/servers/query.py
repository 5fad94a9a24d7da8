"""Runs a JSON array of statements through a client that is not ADBC, and prints the rows of each."""

import json
import sqlite3
import sys
from typing import Any


def connect(kind: str, address: str) -> Any:
    if kind == "sqlite":
        return sqlite3.connect(address, isolation_level=None)
    if kind == "duckdb":
        import duckdb

        connection = duckdb.connect(
            address, config={"autoinstall_known_extensions": False}
        )
        connection.execute("SET TimeZone = 'UTC'")
        return connection
    import psycopg

    return psycopg.connect(
        address, autocommit=True, options="-c TimeZone=UTC", client_encoding="UTF8"
    )


def main() -> None:
    connection = connect(sys.argv[1], sys.argv[2])
    answers = []
    for statement in json.load(sys.stdin):
        cursor = connection.execute(statement)
        answers.append(cursor.fetchall() if cursor.description else [])
    connection.close()
    json.dump(answers, sys.stdout, default=str)


main()
