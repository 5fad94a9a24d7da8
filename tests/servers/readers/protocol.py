"""Answer read requests with the rows of Arrow tables, in their canonical form."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The scalar types in a Hive type: the words that are not a field's name or a container.
SCALARS = re.compile(r"(\w+)(?:\([\d, ]*\))?\s*(?=[,>]|$)")


class Filter(NamedTuple):
    column: str
    op: str
    value: str | float | bool


Reader = Callable[[Path, list[str], Filter | None], pa.Table]


def scalar(value: pa.Scalar, declared: str) -> object:
    if not value.is_valid:
        return None
    if pa.types.is_timestamp(value.type):
        micros = value.value * 10**6 // PER_SECOND[value.type.unit]
        time = datetime(1970, 1, 1) + timedelta(microseconds=micros)
        return time.isoformat(" ", "microseconds")
    plain = value.as_py()
    if pa.types.is_decimal(value.type):
        return f"{plain:.{value.type.scale}f}"
    if pa.types.is_date(value.type):
        return plain.isoformat()
    if isinstance(plain, bytes):
        return plain.hex()
    if isinstance(plain, float) and not math.isfinite(plain):
        return json.dumps(plain)
    return plain.rstrip(" ") if declared == "char" else plain


def converter(kind: pa.DataType, declared: Iterator[str]) -> Callable[[Any], object]:
    """Return what makes a value canonical, taking one declared type for each leaf."""
    if pa.types.is_struct(kind):
        fields = [converter(field.type, declared) for field in kind]
        return lambda value: (
            [f(value[i]) for i, f in enumerate(fields)] if value.is_valid else None
        )
    if pa.types.is_nested(kind):  # A list, or a map, which is a list of structs.
        item = converter(kind.field(0).type, declared)
        return lambda value: list(map(item, value.values)) if value.is_valid else None
    name = next(declared, "")
    return lambda value: scalar(value, name)


def rows_of(request: dict[str, Any], read: Reader) -> Iterator[tuple[object, ...]]:
    types = dict(request["columns"])
    where = Filter(**request["filter"]) if request.get("filter") else None
    if where and (where.column not in types or where.op not in ("<", "=", ">")):
        raise ValueError(f"bad filter: {where}")
    for path in sorted(Path(request["path"]).iterdir()):
        if path.is_file() and not path.name.startswith((".", "_")):
            table = read(path, list(types), where)
            columns = (
                map(converter(column.type, iter(SCALARS.findall(declared))), column)
                for column, declared in zip(table.columns, types.values(), strict=True)
            )
            yield from zip(*columns, strict=True)


def answer(request: dict[str, Any], read: Reader) -> dict[str, object]:
    try:
        return {"rows": list(rows_of(request, read))}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def serve(read: Reader) -> None:
    requests = json.load(sys.stdin.buffer)
    print(json.dumps([answer(request, read) for request in requests]))
