"""Each storage fault by its class, through the real S3 client and a faulty server on loopback."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import s3fs
from click.testing import CliRunner

from job.cli.main import main
from job.store import storage
from tests.messages import mentions
from tests.releases.frozen import frozen

FORMAT_1 = frozen(1)
TABLE = (FORMAT_1 / "later.csv").read_bytes()


class Handler(BaseHTTPRequestHandler):
    """Serves TABLE as /hct/new.csv, unless the server's `fault` deals with the request first."""

    protocol_version = "HTTP/1.1"  # the client waits for "100 Continue" before it sends a body

    def serve(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.command)
        if self.server.fault(self):
            return
        if "list-type" in self.path:
            self.answer(200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        elif self.path != "/hct/new.csv":
            self.refuse(404, "NoSuchKey")
        else:
            self.answer(206 if "Range" in self.headers else 200, TABLE[self.span])

    do_GET = do_HEAD = do_PUT = serve

    @property
    def span(self):
        found = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return slice(int(found[1]), int(found[2]) + 1) if found else slice(0, None)

    def answer(self, status, body, sent=None):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", self.server.version)
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])
        return True

    def refuse(self, status, code):
        return self.answer(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.version, server.ended = [], '"1"', threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        variables = {"ACCESS_KEY_ID": "made-up", "SECRET_ACCESS_KEY": "made-up", "ENDPOINT_URL": server.url}
        for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": tmp_path / "none"}).items():
            monkeypatch.setenv(f"AWS_{name}", str(value))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        yield server
        server.ended.set()
        server.shutdown()
    s3fs.S3FileSystem.clear_instance_cache()


def job(*words, code):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == code, result.output
    assert "Traceback" not in result.output
    return result.output


def run_into_the_bucket():
    return job("run", "--local", "--preset=fast", "--train", FORMAT_1 / "train.csv", "--output=s3://hct/runs", code=2)


def predict(source, output, code):
    return job("predict", "--run", FORMAT_1 / "output/formula", "--input", source, "--output", output, code=code)


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidToken"])
@pytest.mark.parametrize("methods", [("HEAD", "GET", "PUT"), ("PUT",)], ids=["reading", "writing"])
def test_a_bad_token_is_named_at_once(server, code, methods):
    server.fault = lambda request: request.command in methods and request.refuse(400, code)
    log = run_into_the_bucket()
    assert mentions(log, "token", "AWS_SESSION_TOKEN")
    assert "again" not in log


def test_a_server_without_conditional_writes_is_named_at_once(server):
    server.fault = lambda request: "If-None-Match" in request.headers and request.refuse(501, "NotImplemented")
    assert "conditional writes" in run_into_the_bucket()
    assert server.requests.count("PUT") == 1


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_server_that_never_answers_is_logged_and_given_up(server, monkeypatch, scheme):
    server.fault = lambda _: server.ended.wait()
    monkeypatch.setattr(storage, "ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(storage, "RETRY_SECONDS", 3)  # the first attempt also pays for loading the client
    log = job("status", "--run", "s3://hct/runs" if scheme == "s3" else server.url, code=1)
    assert re.search("no answer.*Trying again.*no answer.*again later", log, re.DOTALL)


@pytest.mark.parametrize(
    ("status", "code", "words"), [(503, 1, "again later"), (403, 2, "credentials"), (404, 2, "no such")]
)
def test_a_web_server_that_fails_has_not_lost_the_file(server, monkeypatch, status, code, words):
    server.fault = lambda request: request.refuse(status, "Failed")
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    assert words in job("check", "--train", f"{server.url}/hct/new.csv", code=code)


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_BYTES", len(TABLE) // 3)


def test_a_fault_in_mid_stream_is_retried(server, in_blocks, tmp_path):
    faults = [lambda request: request.answer(206, TABLE[request.span], sent=9), lambda it: it.refuse(409, "Aborted")]
    server.fault = lambda request: request.span.start and faults and faults.pop()(request)
    assert "Trying again" in predict("s3://hct/new.csv", tmp_path / "streamed.csv", 0)
    predict(FORMAT_1 / "later.csv", tmp_path / "plain.csv", 0)
    assert not faults
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "streamed.csv"), pd.read_csv(tmp_path / "plain.csv"))


def test_a_fault_in_mid_stream_that_lasts_is_exit_1_with_no_output(server, in_blocks, monkeypatch, tmp_path):
    server.fault = lambda request: request.span.start and request.refuse(409, "Aborted")
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    assert "again later" in predict("s3://hct/new.csv", tmp_path / "out.csv", 1)
    assert not (tmp_path / "out.csv").exists()


def test_a_file_that_is_replaced_in_mid_stream_gives_no_output(server, in_blocks, tmp_path):
    server.fault = lambda request: request.span.start and setattr(server, "version", '"2"')
    assert mentions(predict("s3://hct/new.csv", tmp_path / "out.csv", 1), "s3://hct/new.csv", "replaced")
    assert not (tmp_path / "out.csv").exists()
