"""The SQL for Databricks, on Spark."""

import pytest

from tests.warehouses import agreement, engines

pytestmark = [pytest.mark.spark, pytest.mark.newest]


@pytest.fixture
def databricks(spark, tmp_path):
    return engines.Databricks(spark, tmp_path)


def test_the_counts_give_the_report_of_polars(databricks):
    agreement.assert_counts_agree(databricks)


def test_filters_of_days_times_and_odd_text(databricks):
    agreement.assert_filters_agree(databricks, cases=6)


def test_exported_sql_gives_the_verdict_of_polars(databricks):
    agreement.assert_exported_sql_agrees(databricks, cases=6)


@pytest.fixture
def in_a_far_zone(spark):
    spark.conf.set("spark.sql.session.timeZone", "Pacific/Kiritimati")
    yield
    spark.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.mark.usefixtures("in_a_far_zone")
def test_windows_go_by_the_days_of_utc(databricks):
    for form in ("time", "zoned"):
        agreement.assert_windows_agree(databricks, form)
    agreement.assert_exported_windows_agree(databricks, cases=0)
