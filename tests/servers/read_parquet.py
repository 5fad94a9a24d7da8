"""Print the rows of the Parquet files under a folder as one JSON array of objects.

Usage: read_parquet.py FOLDER
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq


def data_files(folder: Path) -> Iterator[Path]:
    """Yield the files that Hive would read, whatever their extension."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir():
            yield from data_files(path)
        else:
            yield path


def plain(value: object) -> object:
    """Return the value with text in place of all that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, str | int) else str(value)


def main() -> None:
    (folder,) = sys.argv[1:]
    rows = []
    for path in data_files(Path(folder)):
        # Nanoseconds, the default, overflow outside the years 1677 to 2262.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            rows.extend(file.read().to_pylist())
    print(json.dumps(plain(rows)))


if __name__ == "__main__":
    main()
