import json
import os
import signal
import threading
import time

import pytest

from tests.helpers import FOUR_FIFTHS, ROOT, succeeds
from tests.services import need_spark

pytestmark = pytest.mark.spark

CLUSTER = """
import json, time
from pyspark.sql import SparkSession
import fairchecks as fc

settings = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.executor.memory": "512m",
    "spark.sql.shuffle.partitions": "2",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.dir": ".",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "180s",
    "spark.cores.max": "2",
    # The rows could not fit through this.
    "spark.driver.maxResultSize": "1m",
}
spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
table = spark.range(0, 4_000_000, numPartitions=16).selectExpr(
    "id", "id % 2 AS g", "id % 20 < 12 - 6 * (id % 2) AS p"
)
print(json.dumps(fc.Suite.from_dict(SUITE).evaluate(table).to_dict()))
spark.stop()
"""


@pytest.mark.newest
def test_two_executors_count_and_neither_a_row_nor_python_leaves_them(tmp_path):
    pyspark = need_spark()
    script = tmp_path / "job.py"
    script.write_text(CLUSTER.replace("SUITE", repr(FOUR_FIFTHS.to_dict())))
    scala = "2.12" if pyspark.__version__.startswith("3.") else "2.13"
    env = {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": scala}
    report = json.loads(succeeds(script, cwd=tmp_path, env=env).splitlines()[-1])
    assert (report["rows"], report["results"][0]["observed"]["value"]) == (4_000_000, 0.5)
    (log,) = tmp_path.glob("app-*")
    events = [json.loads(line) for line in log.read_text().splitlines()]
    tasks = [event["Task Info"] for event in events if event["Event"] == "SparkListenerTaskEnd"]
    assert {task["Executor ID"] for task in tasks} == {"0", "1"}
    plans = [
        event["physicalPlanDescription"] for event in events if "physicalPlanDescription" in event
    ]
    assert plans
    assert all("HashAggregate" in plan and "Python" not in plan for plan in plans)


@pytest.mark.newest
def test_ctrl_c_cancels_the_job_and_is_no_error_that_a_caller_would_retry(spark):
    context = spark.sparkContext
    jobs = context.statusTracker().getActiveJobsIds

    def as_pyspark(*_):  # its own handler, which another test may have replaced
        context.cancelAllJobs()
        raise KeyboardInterrupt

    def press():
        while not jobs():
            time.sleep(0.1)
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    endless = spark.range(10**15, numPartitions=1).selectExpr("id % 2 AS g", "id % 3 = 0 AS p")
    before = signal.signal(signal.SIGINT, as_pyspark)
    threading.Thread(target=press, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            FOUR_FIFTHS.evaluate(endless)
    finally:
        signal.signal(signal.SIGINT, before)
    assert FOUR_FIFTHS.evaluate(endless.limit(10)).rows == 10


@pytest.mark.newest
def test_the_sample_job_publishes_only_the_fair_batch(tmp_path):
    need_spark()
    out = succeeds(ROOT / "sample_pipelines/spark_job.py", cwd=tmp_path)
    assert "uses_postcode=False: published=True" in out
    assert "uses_postcode=True: published=False" in out
