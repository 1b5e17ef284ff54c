"""The folder of a saved estimator: the files of its bundle, and its parameters beside them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hct.bundle import INDEX, Bundle, Index
from hct.errors import InputError

PARAMETERS = "parameters.json"


def save_model(folder: Path, bundle: Bundle, parameters: Mapping[str, Any]) -> None:
    """A model that was saved there before is replaced. No other file is touched."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / PARAMETERS).exists():
        raise InputError(f"{folder} holds other files, which could be overwritten. Choose a new `folder`.")
    earlier_files = _listed_files(folder)
    as_json = json.dumps(parameters, indent=1, default=lambda array: np.asarray(array).tolist())
    files = {PARAMETERS: as_json.encode(), **bundle.files()}
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    for file in list(folder.iterdir()):
        if file.name in earlier_files and file.name not in files:
            file.unlink()


def read_model(folder: Path) -> tuple[Bundle, dict[str, Any]]:
    """The bundle and the parameters. The `model` folder of a run has no parameters."""
    try:
        bundle = Bundle.load(lambda name: (folder / name).read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"There is no {error.filename}. Give a `folder` that `save` wrote, or the `model` folder of a run."
        ) from error
    if not (folder / PARAMETERS).exists():
        return bundle, {}
    return bundle, json.loads((folder / PARAMETERS).read_bytes())


def _listed_files(folder: Path) -> set[str]:
    if not (folder / INDEX).exists():
        return set()
    return set(Index.model_validate_json((folder / INDEX).read_bytes()).checksums)
