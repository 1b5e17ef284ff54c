"""A real MinIO, the emulators of Azure's and Google's storage, and a real Ray cluster, on loopback."""

import base64
import itertools
import json
import os
import socket
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import fsspec
import s3fs

from tests.deploy.processes import PATIENCE, TOOLS, Process, bare_environment, free_port, tool, wait_for

KEY, SECRET, TOKEN = "made-up-key-7f3a", "made-up/secret+91c4", "made-up-token-55d0"


def fetch(url, **headers):
    """The body, or None while the server does not answer."""
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers), timeout=PATIENCE) as response:
            return response.read().decode()
    except OSError:
        return None


class Minio:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.credentials = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": self.url}
        self.fs = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=self.url, use_listings_cache=False)

    def start(self):
        settings = {
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        self.process = Process(
            [tool("minio"), "server", self.folder / "data", "--address", f"127.0.0.1:{self.port}"],
            self.folder / "minio.log",
            bare_environment(self.folder / "home") | settings,
        )
        self.process.wait_for(lambda: fetch(f"{self.url}/minio/health/cluster") is not None, "MinIO is ready")

    def stop(self):
        self.process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def azurite(folder):
    """Yields the variables that lead the job to it, and a client."""
    port, key = free_port(), base64.b64encode(SECRET.encode()).decode()
    options = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --skipApiVersionCheck --disableTelemetry"
    env = bare_environment(folder / "home", TOOLS) | {"AZURITE_ACCOUNTS": f"trial:{key}"}
    with Process([tool("azurite-blob"), *options.split(), "--silent"], folder / "azurite.log", env) as process:
        process.wait_for(lambda: is_listening(port), "Azurite is ready")
        connection = f"AccountName=trial;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/trial"
        client = fsspec.filesystem("az", connection_string=connection, use_listings_cache=False)
        yield {"AZURE_STORAGE_CONNECTION_STRING": connection}, client


@contextmanager
def fake_gcs(folder):
    """The same for fake-gcs-server, whose path is in FAKE_GCS_SERVER."""
    from gcsfs.core import GCSFileSystem

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"-scheme http -host 127.0.0.1 -port {port} -backend memory -external-url {url}"
    command, env = [os.environ["FAKE_GCS_SERVER"], *options.split()], bare_environment(folder / "home")
    with Process(command, folder / "gcs.log", env) as process:
        process.wait_for(lambda: is_listening(port), "fake-gcs-server is ready")
        client = GCSFileSystem(token="anon", project="trial", endpoint_url=url, use_listings_cache=False)
        yield {"STORAGE_EMULATOR_HOST": url, "FSSPEC_GCS": '{"token": "anon"}', "NO_GCE_CHECK": "true"}, client


class Cluster:
    """Nodes have an address each, as they would on separate machines."""

    def __init__(self, folder):
        self.folder = folder
        self.env = bare_environment(folder / "home") | {"RAY_AUTH_TOKEN": TOKEN}
        self.port, self.jobs_port = free_port(), free_port()
        self.address, self.jobs_url = f"127.0.0.2:{self.port}", f"http://127.0.0.1:{self.jobs_port}"
        self.driver_env = {"RAY_ADDRESS": self.address, "RAY_AUTH_TOKEN": TOKEN}
        self._hosts = (f"127.0.0.{n}" for n in itertools.count(2))

    def api(self, path):
        body = fetch(f"{self.jobs_url}/api/{path}", Authorization=f"Bearer {TOKEN}")
        return body and json.loads(body)

    def nodes(self, state):
        """IDs by address."""
        answer = self.api("v0/nodes")
        listed = answer["data"]["result"]["result"] if answer else []
        return {node["node_ip"]: node["node_id"] for node in listed if node["state"] == state}

    def head(self, env):
        ports = [f"--port={self.port}", f"--dashboard-port={self.jobs_port}", f"--ray-client-server-port={free_port()}"]
        # Frequent checks find a dead node sooner; a slow one still has Ray's usual time to answer each.
        env = env | {"RAY_health_check_period_ms": "500"}
        return self._node(["--head", *ports, f"--temp-dir={self.folder / 'ray'}"], env)

    @contextmanager
    def worker(self, *options):
        """Yields the node's ID. It has no storage credentials, and it leaves without warning, as if preempted."""
        env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "CUDA_VISIBLE_DEVICES": "99"}  # never a real GPU
        with self._node([f"--address={self.address}", *options], env) as node:
            yield node
        wait_for(lambda: node in self.nodes("DEAD").values(), "Ray to notice that the node is gone")

    @contextmanager
    def _node(self, options, env):
        host = next(self._hosts)
        command = f"""ray start --block --node-ip-address={host} --num-cpus=1 --num-gpus=0 --min-worker-port=0
            --max-worker-port=0 --object-store-memory=100000000 --dashboard-agent-listen-port={free_port()}"""
        with Process([*command.split(), *options], self.folder / f"{host}.log", self.env | env) as process:
            yield process.wait_for(lambda: self.nodes("ALIVE").get(host), "the node has joined")
