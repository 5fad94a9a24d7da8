"""Answer read requests with DuckDB."""

import glob
from pathlib import Path

import duckdb
import pyarrow as pa
from protocol import Filter, serve

# A missing extension must be an error rather than a download.
DATABASE = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})


def quoted(text: str, quote: str = '"') -> str:
    return quote + text.replace(quote, quote * 2) + quote


def read(path: Path, columns: list[str], where: Filter | None) -> pa.Table:
    names = ", ".join(map(quoted, columns))
    file = quoted(glob.escape(str(path)), "'")
    query = f"SELECT {names} FROM read_parquet({file}, hive_partitioning = false)"
    if where:
        # A string literal takes the type of the column.
        literal = quoted(str(where.value), "'")
        query += f" WHERE {quoted(where.column)} {where.op} {literal}"
    return DATABASE.sql(query).to_arrow_table()


if __name__ == "__main__":
    serve(read)
