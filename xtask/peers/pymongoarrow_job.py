"""Export a collection to Parquet with PyMongoArrow, as a benchmark peer.

Usage: pymongoarrow_job.py URI DB COLLECTION OUT.parquet

Prints the rows written and the seconds from connecting to closing the file.
"""

import json
import sys
import time
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from bson import ObjectId
from pymongo import MongoClient
from pymongoarrow.api import Schema, find_arrow_all

FIELDS = {
    "_id": ObjectId,
    "n": pa.int64(),
    "price": pa.float64(),
    "name": pa.string(),
    "day": pa.timestamp("ms"),
    "active": pa.bool_(),
}


def main() -> None:
    uri, database, collection, out = sys.argv[1:]
    start = time.perf_counter()
    client: MongoClient[dict[str, Any]] = MongoClient(uri)
    with client:
        # A declared schema spares inference and becomes the query's projection.
        # Threads decode one batch while the next is fetched.
        table = find_arrow_all(
            client[database][collection],
            {},
            schema=Schema(FIELDS),
            parallelism="threads",
        )
        pq.write_table(table, out, compression="snappy")
        seconds = time.perf_counter() - start
    print(json.dumps({"rows": table.num_rows, "seconds": seconds}))


if __name__ == "__main__":
    main()
