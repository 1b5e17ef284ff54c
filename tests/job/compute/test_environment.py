import pytest

from hct.errors import InputError
from job.compute.environment import mounted_secrets


def test_a_mounted_secret_is_read_as_it_is_now(tmp_path, monkeypatch):
    """The folder is laid out as the kubelet does it: each key links into a version, and `..data` names that."""
    assert mounted_secrets() == {}
    monkeypatch.setenv("HCT_SECRETS_DIR", str(tmp_path))
    (tmp_path / "AWS_SECRET_ACCESS_KEY").symlink_to("..data/AWS_SECRET_ACCESS_KEY")
    for value in ("old", "new"):
        (tmp_path / f"..{value}").mkdir()
        (tmp_path / f"..{value}/AWS_SECRET_ACCESS_KEY").write_text(f"{value}\n")
        (tmp_path / "..data").unlink(missing_ok=True)
        (tmp_path / "..data").symlink_to(f"..{value}")
        assert mounted_secrets() == {"AWS_SECRET_ACCESS_KEY": value}


def test_a_missing_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HCT_SECRETS_DIR", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"HCT_SECRETS_DIR: cannot read .*absent"):
        mounted_secrets()
