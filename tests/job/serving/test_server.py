"""`hct-job serve`, as a program uses it."""

import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import psutil
import pytest

from job import load_model
from job.serving.following import Served
from job.serving.server import MAX_BYTES
from job.store.runs import find_latest
from tests.releases.frozen import frozen
from tests.runs import job, patients, serving, stored_run

PATIENTS = patients(20, 1)
ROWS = json.loads(PATIENTS.to_json(orient="records"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def port(folder):
    with serving(stored_run("updated"), folder) as url:
        yield urlsplit(url).port


def post(port, body, path="/predict", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
    answer = connection.getresponse()
    return answer.status, json.loads(answer.read())


@pytest.mark.parametrize("at", [None, "150d"])
def test_twenty_clients_at_once_each_get_their_row_of_predict(port, at):
    with ThreadPoolExecutor(20) as clients:
        answers = list(clients.map(lambda row: post(port, {"patients": [row], "at": at})[1]["predictions"][0], ROWS))
    expected = load_model(stored_run("updated")).predict(PATIENTS, at=at)
    pd.testing.assert_frame_equal(pd.DataFrame(answers).astype(expected.dtypes), expected, rtol=0, atol=1e-6)


def test_it_listens_on_loopback_only(port, folder):
    [server] = [child for child in psutil.Process().children() if child.is_running() and child.cwd() == str(folder)]
    assert [tuple(one.laddr) for one in server.net_connections() if one.status == "LISTEN"] == [("127.0.0.1", port)]


@pytest.mark.parametrize("headers", [{"Host": "example.test"}, {"Origin": "http://example.test"}, {"Origin": "null"}])
def test_a_foreign_host_or_origin_is_refused(port, headers):
    assert post(port, {"patients": ROWS[:1]}, **headers)[0] == 403
    assert post(port, {"patients": ROWS[:1]}, Origin=f"http://127.0.0.1:{port}")[0] == 200


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000"])
def test_a_tunnel_may_have_another_port(port, host):
    assert post(port, {"patients": ROWS[:1]}, Host=host, Origin=f"http://{host}")[0] == 200
    assert post(port, {"patients": ROWS[:1]}, Host=host, Origin="http://localhost:9001")[0] == 403


def test_the_manuals_example_is_answered_and_names_the_run(port):
    manual = (Path(__file__).parents[3] / "docs/predicting.md").read_text()
    path, body = re.search(r"curl http://127.0.0.1:8000(\S+) -d '(.*?)'", manual, re.DOTALL).groups()
    status, answer = post(port, body.encode(), path)
    assert status == 200 and answer["run"] == find_latest(str(stored_run("updated")))
    assert 0 < answer["predictions"][0]["event_free_12"] < 1


@pytest.mark.parametrize(("path", "status"), [("/nowhere", 404), ("/", 405), ("/answer", 409)])
def test_every_error_is_json(port, path, status):
    found, answer = post(port, {"edition": "of another model"}, path)
    assert (found, list(answer)) == (status, ["error"])


def test_an_oversized_request_is_refused_before_it_is_sent(port):
    assert post(port, b"", **{"Content-Length": str(MAX_BYTES + 1)})[0] == 413


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"age=54", "not JSON"),
        ([], "Send {"),
        ({"patients": [{}]}, "Send {"),
        ({"patients": ROWS[:1], "at": ["100d"]}, "100d"),
        ({"patients": [{"age_at_hct": 54}]}, "dri_score"),
        ({"patients": [ROWS[0] | {"age_at_hct": "fifty-four"}]}, "age_at_hct"),
        ({"patients": [ROWS[0] | {"age_at_hct": [54]}]}, "null"),
        ({"patients": ROWS[:1], "at": "40y"}, "not at 40y"),
        ({"patients": ROWS[:1], "at": "soon"}, "100d"),
    ],
)
def test_a_bad_request_says_why_and_nothing_is_logged_or_stored(port, folder, body, words):
    status, answer = post(port, body)
    assert status == 400 and words in answer["error"]
    assert [path.read_text() for path in folder.iterdir()] == [""]


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in job("serve", "--run", stored_run("plain"), "--port", taken.getsockname()[1], code=2)


def test_an_output_folder_is_followed_and_a_run_is_not(tmp_path):
    output = str(shutil.copytree(frozen(2) / "nights", tmp_path / "nights"))
    following, fixed = Served(output, load_model), Served(f"{output}/first", load_model)
    for name in ("second", "first", "second"):
        job("promote", "--run", f"{output}/{name}")
        assert (following.calculator().about.run_id, fixed.calculator().about.run_id) == (name, "first")
