"""Object stores that tests start for themselves on loopback, or skip without."""

import base64
import json
import os
import re
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import pytest

KEY, SECRET = "key-of-the-tests", "s3cret-of-the-store"


def free_ports(number):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)]
        return [probe.getsockname()[1] for probe in probes]


class Server:
    """SeaweedFS. It can be killed, and started again on the same data."""

    def __init__(self, program, folder):
        services = [
            f"{s}.port{p}" for s in ("s3", "master", "volume", "filer") for p in ("", ".grpc")
        ]
        ports = dict(zip(services, free_ports(len(services)), strict=True))
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identities = {"identities": [user | {"actions": ["Admin", "Read", "List", "Write"]}]}
        Path(folder, "s3.json").write_text(json.dumps(identities))
        self._words = [program, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1"]
        self._words += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
        self._words += ["-master.volumeSizeLimitMB=1024", "-volume.max=1000"]
        self._words += [
            "-master.peers=none",
            "-master.electionTimeout=300ms",
            "-master.heartbeatInterval=100ms",
        ]
        self._words += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        self._words += [f"-{name}={port}" for name, port in ports.items()]
        self._folder, self.port = folder, ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": self.endpoint}
        self.variables = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.start()

    @cached_property
    def files(self):
        import s3fs

        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def start(self):
        with Path(self._folder, "log").open("w") as log:
            self._run = subprocess.Popen(self._words, cwd=self._folder, stdout=log, stderr=log)
        self._warm = time.monotonic() + 18

    def ready(self):
        """Wait until it has a bucket, and stores what several threads write at once."""
        time.sleep(max(0, self._warm - time.monotonic()))
        deadline = time.monotonic() + 120
        while self._run.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                self.files.makedirs("lake", exist_ok=True)
                with ThreadPoolExecutor(8) as pool:
                    list(pool.map(self.files.pipe_file, ["lake/ready"] * 64, [bytes(10_000)] * 64))
                if self.files.cat_file("lake/ready"):
                    return self
            time.sleep(0.1)
        raise AssertionError(Path(self._folder, "log").read_text())

    def kill(self):
        self._run.kill()
        self._run.wait()


@contextmanager
def s3_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(shutil.which("weed"), folder)
        try:
            yield server
        finally:
            server.kill()


_STARTED = pytest.StashKey()


def pytest_collection_finish(session):
    """SeaweedFS refuses bursts for its first 15 seconds, so it starts while the other tests run."""
    is_needed = any("s3" in getattr(item, "fixturenames", ()) for item in session.items)
    if is_needed and shutil.which("weed") and find_spec("s3fs"):
        session.config.add_cleanup((running := ExitStack()).close)
        session.config.stash[_STARTED] = running.enter_context(s3_server())


@pytest.fixture(scope="session")
def s3(pytestconfig):
    if _STARTED not in pytestconfig.stash:
        pytest.skip("SeaweedFS or s3fs is not installed")
    return pytestconfig.stash[_STARTED].ready()


@pytest.fixture
def lake(s3, monkeypatch):
    """The URL of an empty folder, whose credentials are in the environment."""
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://lake/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def azurite():
    """The connection strings of two accounts, `one` and `two`, each with the container `lake`."""
    if not (program := shutil.which("azurite-blob")) or not find_spec("adlfs"):
        pytest.skip("Azurite or adlfs is not installed")
    from azure.storage.blob import BlobServiceClient

    (port,), key = free_ports(1), base64.b64encode(SECRET.encode()).decode()
    strings = {
        name: f"DefaultEndpointsProtocol=http;AccountName={name};AccountKey={key};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{name};"
        for name in ("one", "two")
    }
    words = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    words += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    env = os.environ | {"AZURITE_ACCOUNTS": f"one:{key};two:{key}"}
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as run:
        try:
            assert any("successfully listens" in line for line in run.stdout)
            for string in strings.values():
                with BlobServiceClient.from_connection_string(string) as client:
                    client.create_container("lake")
            yield strings
        finally:
            run.kill()


class Relay:
    """Stands between a client and the server, to count what passes and to act in its midst."""

    def __init__(self, server):
        self._server, self._listener = server, socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        retries = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}
        self.options = server.options | {"endpoint_url": self.endpoint} | retries
        self.requests, self.heads, self.bytes, self._trap = [], [], 0, None
        threading.Thread(target=self._accept, daemon=True).start()

    def after(self, size, action):
        """Call something once, when so many more bytes have passed."""
        self._trap = self.bytes + size, action

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve, args=self._listener.accept()[:1], daemon=True
                ).start()

    def _serve(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._server.port)) as server,
        ):
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 16)) or self._listener.fileno() < 0:
                        return
                    self.bytes += len(data)
                    if source is client and (line := re.match(rb"([A-Z]+ /\S*) HTTP", data)):
                        self.requests.append(line[1].decode())
                        self.heads.append(data.partition(b"\r\n\r\n")[0].decode().lower())
                    if (trap := self._trap) and self.bytes > trap[0]:
                        self._trap = None
                        trap[1]()
                    (server if source is client else client).sendall(data)


@pytest.fixture
def relay(s3):
    with closing(Relay(s3)) as made:
        yield made
