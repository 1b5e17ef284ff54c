"""Two spellings of one place. No request is made."""

import pytest

from hct.errors import InputError
from job.store import storage
from job.store.destinations import check_output
from tests.job.store.folders import files, night, start
from tests.messages import naming

AZURE = "DefaultEndpointsProtocol=http;AccountName=made;AccountKey=bWFkZS11cA==;BlobEndpoint=http://127.0.0.1:1/made"


@pytest.fixture
def empty_buckets(monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", AZURE)
    monkeypatch.setattr(storage, "read_optional", lambda _: None)


@pytest.mark.usefixtures("empty_buckets")
@pytest.mark.parametrize(
    ("output", "source"),
    [
        ("s3a://hct/new.csv", "s3://hct/new.csv"),
        ("abfs://hct/new.csv", "az://hct/new.csv"),
        ("az://hct/new.csv", "abfss://hct@made.dfs.core.windows.net/new.csv"),
        ("file:/data/new.csv", "/data/new.csv"),
    ],
)
def test_an_output_is_the_input_under_any_spelling(output, source):
    with pytest.raises(InputError, match="is an input"):
        check_output(output, [source], [".csv"])


@pytest.mark.usefixtures("empty_buckets")
@pytest.mark.parametrize("output", ["az://hct/new.csv", "s3://other/new.csv", "s3://hct/scored.csv", "hct/new.csv"])
def test_another_service_bucket_or_name_is_another_place(output):
    assert check_output(output, ["s3://hct/new.csv"], [".csv"]) == ".csv"


@pytest.mark.parametrize("output", ["a", "a/model", "unfinished", "link"])
def test_no_run_starts_inside_another(tmp_path, output):
    night(tmp_path, "a")
    start(tmp_path, "unfinished")
    (tmp_path / "link").symlink_to(tmp_path / "a/model")
    before = files(tmp_path)
    with pytest.raises(InputError, match=naming("--output", "own folder")):
        start(tmp_path / output, "b")
    assert files(tmp_path) == before


def test_another_programs_manifest_makes_no_folder_a_run(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "mine"}')
    assert night(tmp_path / "runs", "a") == "latest"
