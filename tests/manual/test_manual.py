"""Runs the manual. Each page's `sh` and `python` blocks run in order, in a folder of that page's own.

The folder holds synthetic tables, and a finished run in `runs`. A `toml` block whose first line is `# NAME.toml` is
saved under that name. What cannot run here, such as a cluster's commands, is fenced as `console`.

The manuals of earlier releases run too, apart from the pages whose blocks all stand, in order, in a later page.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hct.synthetic import synthetic_table

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
REGISTRY_FILE = re.compile(r"\b[A-Z]{2,4}\d+\w*\.(?:csv|json)\b")  # such as CK1803.csv


def steps_of(text):
    """A page's blocks as the statements of one Python script, in which the shell blocks take their turns."""
    for language, block in BLOCK.findall(text):
        if language == "python":
            yield block
        elif language == "sh":
            yield f"subprocess.run(['bash', '-exc', {block!r}], check=True)"
        elif named := re.match(r"# (\w+\.toml)\n", block):
            yield f"pathlib.Path({named[1]!r}).write_text({block!r})"


def pages():
    """Each page's name and text: today's first, and then those of earlier releases, from the newest."""
    yield from ((page.name, page.read_text()) for page in PAGES)
    for manual in sorted(ROOT.glob("tests/releases/manual-*.md"), reverse=True):
        for text in manual.read_text().split("\n---\n"):
            if title := re.search("(?m)^## (.*)", text):
                yield f"{manual.stem} {title[1]}", text


def is_within(steps, others):
    remaining = iter(others)
    return all(step in remaining for step in steps)


def examples():
    taken = []
    for name, text in pages():
        steps = list(steps_of(text))
        if steps and not any(is_within(steps, others) for others in taken):
            taken.append(steps)
            yield pytest.param(steps, id=name)


def run(command, folder):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HCT_")}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    synthetic_table(800, seed=1).to_csv(folder / "train.csv", index=False)
    later = synthetic_table(300, seed=2, first_id=800)
    later.to_csv(folder / "later.csv", index=False)
    for name in ("test.csv", "new.csv"):
        later[:20].drop(columns=["efs", "efs_time"]).to_csv(folder / name, index=False)
    run(["hct-job", "run", "--local", "--train", "train.csv", "--test", "test.csv", "--preset", "fast"], folder)
    return folder


@pytest.mark.parametrize("steps", list(examples()))
def test_the_examples_run(steps, tables, tmp_path, request):
    script, folder = "\n".join(["import pathlib, subprocess", *steps]), shutil.copytree(tables, tmp_path / "page")
    for name in set(REGISTRY_FILE.findall(script.replace(r"\n", " "))):
        shutil.copy(request.getfixturevalue("reference_data") / "registry" / name, folder)
    (tmp_path / "page.py").write_text(script)
    run([sys.executable, tmp_path / "page.py"], folder)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", re.sub(r"(?ms)^```.*?^```$", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
