"""Apache Spark reading a ledger. It runs in an environment of its own, and prints its counts and sums."""

import json
import sys

from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

QUERY = """
    SELECT
        count(*) AS payments,
        sum(bigint(bround(amount * 100))) AS cents,
        sum(unix_seconds(timestamp) % 86400) AS `seconds of the day`,
        count(DISTINCT day) FILTER (WHERE day = date(timestamp)) AS days,
        (SELECT count(*) FROM labels) AS labels,
        sum(bigint(bround(amount * 100))) FILTER (WHERE charged_back) AS `cents charged back`,
        bigint(sum(`Amount~2` * `derived.count(card_id, '10m')`)) AS `rows of the second model`
    FROM scored LEFT JOIN (
        SELECT DISTINCT transaction_id, true AS charged_back FROM labels WHERE source = 'chargeback'
    ) USING (transaction_id)
"""

builder = (
    SparkSession.builder.master("local[2]")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.shuffle.partitions", 4)
    .config("spark.databricks.delta.snapshotPartitions", 2)
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", False)
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
for name in ("scored", "labels"):
    spark.read.format("delta").load(f"{sys.argv[1]}/{name}").createOrReplaceTempView(name)
print(json.dumps(spark.sql(QUERY).first().asDict()))
