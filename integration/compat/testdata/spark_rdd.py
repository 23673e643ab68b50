"""Checks that Spark and an RDD job understand each other's Parquet files."""

import subprocess

from pyspark.sql import DataFrame, SparkSession

# Enough for several pages in a column, and for dictionaries to overflow.
ROWS = 20_000

# Each is null in different rows. Lists and maps are sometimes empty, or hold nulls.
COLUMNS = {
    "flag": "id % 3 = 0",
    "tiny": "tinyint(id % 256 - 128)",
    "ratio": "float(id / 7)",
    "text": "if(id % 5 = 0, '', concat('é', sha2(string(id), 256)))",
    "data": "unhex(repeat('00ff', id % 3))",
    "day": "date_add(date'1500-01-01', int(id * 11))",
    "at": "timestamp_micros((id - 15000) * 700000000001)",
    "numbers": "slice(array(id, null, -id), 1, int(id % 4))",
    "counts": "map_filter(map('a', int(id), 'b', null), (k, v) -> id % 4 > 0)",
    "item": "named_struct('name', string(id), 'n', nullif(int(id % 3), 0))",
    "items": "array_repeat(named_struct('name', 'x', 'n', int(id)), int(id % 3))",
    "grid": "array(array(), null, array('a', string(id)))",
}


def table(spark: SparkSession, first_id: int) -> DataFrame:
    nullable = [
        f"if(id % 17 = {i}, null, {value}) as {name}"
        for i, (name, value) in enumerate(COLUMNS.items())
    ]
    return spark.range(ROWS, numPartitions=2).selectExpr(
        f"id + {first_id} as id", "id / 3 as real", *nullable
    )


def check(spark: SparkSession, folder: str, job: list[str]) -> None:
    """Runs a job that must copy its input to its output, adding one to each id."""
    source, result = f"{folder}/in", f"{folder}/out"
    table(spark, 0).write.parquet(f"hdfs://{source}")
    subprocess.run([*job, source, result], check=True)

    want = table(spark, 1)
    got = spark.read.parquet(f"hdfs://{result}").select(want.columns)
    assert str(got.dtypes).lower() == str(want.dtypes), got.dtypes
    rows = [sorted(frame.collect()) for frame in (got, want)]
    for got_row, want_row in zip(*rows, strict=True):
        assert got_row == want_row, (got_row, want_row)
    # The statistics in the footers must not rule out a row that is there.
    assert got.where("id = 77 and text > 'é' and at < '1970-01-01'").count() == 1
