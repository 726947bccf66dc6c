"""Engines that tests start for themselves, on loopback or a socket file, or skip without."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret-of-the-tests"
# On small tables, Java and Spark spend longer compiling and planning than they gain by it.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
QUICK_SPARK = {
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as url:
        yield url


@contextmanager
def postgres_server():
    """The URL of a new PostgreSQL server."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found).parent
    owner = "postgres" if os.geteuid() == 0 else getpass.getuser()  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            command = [programs / program, "-D", f"{folder}/data", *words]
            user = {"user": owner} if os.geteuid() == 0 else {}
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        shutil.chown(folder, owner)
        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-U", "tests", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        try:
            yield f"postgresql://tests:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def mariadb():
    """The arguments of `pymysql.connect` for a new MariaDB server, on a socket file."""
    pymysql = pytest.importorskip("pymysql")
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if server is None:
        pytest.skip("MariaDB is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data/tests").mkdir(parents=True)
        options = [f"--datadir={folder}/data", f"--socket={folder}/socket", "--skip-networking"]
        options += ["--skip-grant-tables", f"--user={getpass.getuser()}", "--log-error=log"]
        options += ["--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"]
        place = {"unix_socket": f"{folder}/socket", "database": "tests", "autocommit": True}
        with subprocess.Popen(
            [server, "--no-defaults", *options], stderr=subprocess.DEVNULL
        ) as run:
            try:
                while not Path(folder, "socket").exists():
                    assert run.poll() is None, Path(folder, "data/log").read_text()
                    time.sleep(0.05)
                pymysql.connect(**place).close()
                yield place
            finally:
                run.kill()


def need_spark():
    pyspark = pytest.importorskip("pyspark", reason="PySpark is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Java is not installed")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_TOOL_OPTIONS": QUICK_JAVA}
    return pyspark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    need_spark()
    session = spark_session(tmp_path_factory.mktemp("spark"), QUICK_SPARK)
    yield session
    session.stop()


def spark_session(folder, more=None):
    """A local Spark session."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.host": "127.0.0.1",
    }
    return SparkSession.builder.master("local[2]").config(map=settings | (more or {})).getOrCreate()
