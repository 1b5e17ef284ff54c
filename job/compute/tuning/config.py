"""The configuration file that a search writes."""

import logging
import uuid
from pathlib import Path
from typing import Any

import tomli_w

from hct.errors import InputError
from hct.members.search import Params
from job.config.settings import Analysis, InputFiles, Settings
from job.config.sources import read_config
from job.store import storage

log = logging.getLogger(__name__)

# Written as they were in force, also if a flag or a variable gave them: the parameters suit this cohort.
_COHORT = {*InputFiles.model_fields, *Analysis.model_fields} - {"fold_file"}


def base_config(settings: Settings) -> dict[str, Any]:
    """The given file's settings, with the preset and the cohort, and without credentials or a run's name."""
    given = read_config(settings.config) if settings.config else {}
    config = {key: value for key, value in given.items() if key not in {*_COHORT, "run_id"}}
    config |= settings.model_dump(mode="json", include=_COHORT, exclude_defaults=True) | {"preset": settings.preset}
    for key in Settings.urls():
        if key in config and storage.redact(str(config[key])) != str(config[key]):
            log.warning("The URL of %s may hold credentials, and is left out of the tuned configuration.", key)
            del config[key]
    return config


def tuned_config(base: dict[str, Any], name: str, params: Params) -> bytes:
    members: dict[str, Params] = base.get("members", {})
    tuned = members | {name: members.get(name, {}) | {"params": params}}
    return tomli_w.dumps(base | {"members": tuned}).encode()


def check_destination(url: str, settings: Settings) -> None:
    """Find out now, and not when the budget is spent, whether `--write` can be written."""
    path, mark, query = url.partition("?") if "://" in url else (url, "", "")
    if not path.lower().endswith(".toml"):
        raise InputError(f"--write is {storage.redact(url)!r}. Give a file's name that ends in .toml.")
    if settings.config and Path(settings.config).resolve() == Path(url).resolve():
        raise InputError("--write would replace the --config file, which the search resumes from. Name another file.")
    storage.read_optional(url)  # refuses a folder
    probe = f"{path}.{uuid.uuid4().hex[:8]}.part{mark}{query}"
    storage.write_bytes(probe, b"\n")
    storage.remove(probe)
