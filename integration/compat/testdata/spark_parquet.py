"""Has Spark, in local mode, write a partitioned Parquet table and query it.

Usage: spark-submit spark_parquet.py FOLDER ROWS [JOB...]

The table has the columns id, text (the SHA-256 of id) and bucket (id modulo 3).
JOB is the command that spark_rdd.py checks.
"""

import sys

import spark_rdd
from pyspark.sql import SparkSession, functions


def main(folder: str, rows: int, job: list[str]) -> None:
    spark = (
        SparkSession.builder.config("spark.hadoop.dfs.blocksize", "1m")
        .config("spark.sql.shuffle.partitions", "2")
        .getOrCreate()
    )
    url = f"hdfs://{folder}"
    table = spark.range(rows).selectExpr(
        "id", "sha2(string(id), 256) as text", "id % 3 as bucket"
    )
    table.limit(1).write.parquet(url)
    table.write.mode("overwrite").partitionBy("bucket").parquet(url)

    stored = spark.read.parquet(url).where("text = sha2(string(id), 256)")
    totals = stored.agg(functions.count("id"), functions.sum("id")).collect()[0]
    assert tuple(totals) == (rows, sum(range(rows))), totals
    if job:
        spark_rdd.check(spark, f"{folder}-rdd", job)
    spark.stop()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
