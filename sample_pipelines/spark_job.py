"""Gate a Spark DataFrame before it is written. Needs the `spark` extra and Java."""

import tempfile
from pathlib import Path

from pyspark.sql import SparkSession
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc

suite = fc.Suite.from_yaml(LENDING_SUITE)

if __name__ == "__main__":
    local = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    spark = SparkSession.builder.master("local[2]").config(map=local).getOrCreate()
    for uses_postcode in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            staged, published = Path(folder, "staged.parquet"), Path(folder, "published")
            decide(applications(), uses_postcode=uses_postcode).sink_parquet(staged)
            try:
                suite.validate(spark.read.parquet(str(staged))).write.parquet(str(published))
            except fc.FairnessError as error:
                print(error)
            print(f"uses_postcode={uses_postcode}: published={published.exists()}")
    spark.stop()
