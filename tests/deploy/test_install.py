"""The package as a user gets it: in a new environment, away from the checkout. The demo runs under SANDBOX."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.deploy.processes import BIN, ROOT, SANDBOX, Process, bare_environment


def uv(*arguments):
    subprocess.run([BIN / "uv", "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    """A new repository of the files that git does not ignore: uv cannot fetch from a shallow checkout."""
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    subprocess.run([*git, "add", "--all"], check=True, cwd=ROOT)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"], check=True, cwd=ROOT)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_new_installation_runs_the_demo(source, tmp_path):
    scripts = tmp_path / "environment" / "bin"
    uv("venv", "--python", sys.executable, scripts.parent)
    package = source(tmp_path / "dist")
    uv("pip", "install", "--python", scripts / "python", "--compile-bytecode", "-c", ROOT / "constraints.txt", package)

    env = bare_environment(tmp_path / "home", scripts)
    with Process([*SANDBOX, "hct-job", "run", "--local", "--demo"], tmp_path / "log", env) as demo:
        demo.finish(timeout=900)

    run = tmp_path / "runs" / json.loads((tmp_path / "runs" / "latest.json").read_text())["run_id"]
    scores = json.loads((run / "scores.json").read_text())
    assert scores["concordance"] > 0.56  # at the transplant, where the true risks of death reach 0.60
    assert scores["landmarks"][0]["updated"]["overall"]["concordance"]["value"] > 0.7
    assert (run / "report.html").stat().st_size > 0
    unused_by_the_demo = "import pyreadstat, rdata, tensorflow"
    subprocess.run([*SANDBOX, scripts / "python", "-c", unused_by_the_demo], env=env, check=True)
    assert not list(scripts.parent.glob("lib/*/site-packages/nvidia*"))
    shutil.rmtree(scripts.parent)  # gigabytes, which pytest would keep


def chosen(*options):
    """The packages that `make install` and the image's build would install."""
    command = [BIN / "uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate", "-c", "constraints.txt"]
    lines = subprocess.check_output([*command, "pyproject.toml", *options], cwd=ROOT, text=True).splitlines()
    return {line.partition("==")[0] for line in lines}


@pytest.mark.parametrize(
    ("platform", "extras", "builds"),
    [
        ("x86_64-manylinux_2_36", "dev", {"tensorflow-cpu", "xgboost-cpu"}),
        ("x86_64-manylinux_2_36", "dev,gpu,gs,az", {"tensorflow", "xgboost", "nvidia-cudnn-cu12"}),
        ("aarch64-manylinux_2_36", "gs", {"tensorflow", "xgboost-cpu"}),
        ("aarch64-apple-darwin", "az", {"tensorflow", "xgboost"}),
    ],
)
def test_each_platform_gets_one_build_of_each_library(platform, extras, builds):
    packages = chosen(f"--python-platform={platform}", f"--extra={extras}")
    assert {name for name in packages if name.startswith(("tensorflow", "xgboost", "nvidia-cudnn"))} == builds


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_the_pins_fit_each_version_of_python(python):
    """Without pyproject.toml's overrides, which pip and the users of a wheel do not have."""
    assert "tensorflow-cpu" in chosen(
        "--no-config", f"--python-version={python}", "--python-platform=x86_64-manylinux_2_36"
    )
