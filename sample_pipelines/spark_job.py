"""Write, audit, publish on Spark. Needs the `spark` extra and Java.

Spark runs a plan anew for each action, so the rows are written first and judged as they lie.
"""

import tempfile
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc

suite = fc.Suite.from_yaml(LENDING_SUITE)


def publish(scored: DataFrame, staged: Path, published: Path) -> None:
    scored.write.parquet(str(staged))
    suite.validate(scored.sparkSession.read.parquet(str(staged)))
    staged.rename(published)  # on an object store, append the staged rows to a Delta table


if __name__ == "__main__":
    local = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    spark = SparkSession.builder.master("local[2]").config(map=local).getOrCreate()
    for uses_postcode in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            source, published = Path(folder, "source.parquet"), Path(folder, "published")
            decide(applications(), uses_postcode=uses_postcode).sink_parquet(source)
            try:
                publish(spark.read.parquet(str(source)), Path(folder, "staged"), published)
            except fc.FairnessError as error:
                print(error)
            print(f"uses_postcode={uses_postcode}: published={published.exists()}")
    spark.stop()
