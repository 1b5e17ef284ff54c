"""The stored model that a command's flags describe."""

from collections.abc import Mapping
from typing import Any

from hct.options import KindOptions
from job.config.settings import Measured, Reading
from job.config.sources import from_flags
from job.predicting import Model, load_model


def model_of(run: str, flags: Mapping[str, Any]) -> Model:
    model = load_model(run, **dict(from_flags(KindOptions, flags)))
    return model.told(encoding=from_flags(Reading, flags).encoding, **dict(from_flags(Measured, flags)))
