"""Answer read requests with pyarrow, in its default settings."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from protocol import Filter, serve


def literal(value: object, kind: pa.DataType) -> pa.Scalar:
    if pa.types.is_timestamp(kind):
        # Microseconds hold every year, whatever the column's unit.
        time = datetime.fromisoformat(str(value))
        return pa.scalar(time, pa.timestamp("us", kind.tz))
    return pa.scalar(str(value)).cast(kind)


def read(path: Path, columns: list[str], where: Filter | None) -> pa.Table:
    filters = None
    if where:
        kind = pq.read_schema(path).field(where.column).type
        filters = [(where.column, where.op, literal(where.value, kind))]
    return pq.read_table(path, columns=columns, filters=filters, partitioning=None)


if __name__ == "__main__":
    serve(read)
