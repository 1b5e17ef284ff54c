"""The shell command that makes a cluster's head do what `hct-job run` would do here."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from hct.errors import InputError
from job.config.settings import Settings, flag, variable
from job.errors import BAD_INPUT
from job.store.redaction import has_userinfo

log = logging.getLogger(__name__)

CONFIG_NAME = "hct.toml"  # of the configuration file's copy, in the job's working folder


def entrypoint(flags: Mapping[str, object], settings: Settings) -> str:
    """Flags stay flags and variables stay variables, so that the head gives them the same precedence.

    The variables are in the command and not in Ray's runtime environment, which would expand a `$` in them.
    """
    if flags.get("local"):
        raise InputError("--local and submit exclude each other. Leave it out, or use `hct-job run --local`.")
    paths = {
        key: Path(value).expanduser().absolute()
        for key in Settings.urls()
        if key != "config" and (value := getattr(settings, key)) and "://" not in value
    }
    for key, path in paths.items():
        log.info("%s %s is a path: the cluster's head must have it too.", flag(key), path)
    names = [variable(key) for key in Settings.model_fields if key not in ("config", "local", "members")]
    variables = [f"{name}={os.environ[name]}" for name in names if os.environ.get(name)]
    options = list(_options({**flags, **paths, "config": settings.config and CONFIG_NAME}))
    for word in (*variables, *options):
        _refuse_credentials(*word.partition("=")[::2])
    run = shlex.join(["env", *variables, "HCT_LOCAL=false", "hct-job", "run", *options])
    return "; ".join([*(_require(key, path) for key, path in paths.items()), run])


def _options(flags: Mapping[str, object]) -> Iterator[str]:
    for key, value in flags.items():
        if isinstance(value, bool):
            yield flag(key if value else f"no_{key}")
        elif value is not None:
            yield from (f"{flag(key)}={one}" for one in (value if isinstance(value, tuple) else [value]))


def _refuse_credentials(name: str, value: str) -> None:
    protocol, _, rest = value.partition("://")
    names_a_container = protocol in ("az", "abfs", "abfss")  # as in abfs://container@account
    if "?" in rest or (has_userinfo(value) and not names_a_container):
        raise InputError(
            f"{name} holds a user name, password or query string, which would show in the cluster's list of jobs. "
            "Set credentials in the environment of the cluster's head, or put the URL in the --config file."
        )


def _require(key: str, path: Path) -> str:
    """A check that the head shares `path`. Without it, results could end up on a disk that nobody looks at."""
    needed = next(folder for folder in (path, *path.parents) if folder.exists()) if key == "output" else path
    message = (
        f"Error: the cluster's head has no {needed}. For {flag(key)}, give a URL such as s3://... or a shared path."
    )
    return f"test -e {shlex.quote(str(needed))} || {{ printf '%s\\n' {shlex.quote(message)}; exit {BAD_INPUT}; }}"
