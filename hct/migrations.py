"""Stored formats. A bundle of an earlier release is brought to the present shape as it is read."""

from typing import Any

import numpy as np

from hct.cohort.conventions import KNOWN_QUANTITIES, time_unit
from hct.cohort.encoding import is_measured
from hct.cohort.horizons import bare_horizon
from hct.cohort.parsing.spelling import name_key
from hct.screening.drift import Marginal
from hct.screening.ranges import limits_of

FORMAT_VERSION = 3


def current_recipe(recipe: dict[str, Any], format_version: int) -> dict[str, Any]:
    """The contents of a `recipe.json`, as this release would have written them."""
    for migrate in (_from_format_1, _from_format_2)[format_version - 1 :]:
        recipe = migrate(recipe)
    return recipe


def _from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2 left it to each prediction to see from the training values that a number is a quantity."""
    features = []
    for feature, stored in zip(old["study"]["features"], old["profile"]["marginals"], strict=True):
        marginal = Marginal.model_validate(stored)
        limits = limits_of(marginal)
        is_evident = marginal.measured or limits is None or limits.is_year or limits.is_age
        features.append(feature | {"declared": feature["declared"] or is_evident})
    return old | {"study": old["study"] | {"features": features}}


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a single cause, and kept its horizons beside the study."""
    calibration = dict(old["calibration"])
    limit, calibration["cumulative_hazard"] = calibration.pop("limit"), calibration.pop("clock")
    features = [
        feature | {"declared": feature["kind"] == "number" and name_key(feature["name"]) in KNOWN_QUANTITIES}
        for feature in old["table"]["features"]
    ]
    horizons = [bare_horizon(time) for time in old["horizons"]]
    unit = time_unit(name_key(old["table"]["time_column"]))
    return {
        **{key: old[key] for key in ("synthetic", "members", "repeats", "encoders")},
        "profile": old["profile"] | {"marginals": [_with_span(one, old) for one in old["profile"]["marginals"]]},
        "study": old["table"] | {"features": features, "horizons": horizons, "time_unit": unit},
        "ensemble": {"causes": [{"combiner": old["combiner"], "calibration": calibration}], "limit": limit},
    }


def _with_span(marginal: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept a number's range only in its encoders, and named every value of a few-valued one."""
    if not marginal["numbers"]:
        return marginal
    columns = [one for encoder in old["encoders"] for one in encoder["numbers"] if one["name"] == marginal["name"]]
    learned = [one for one in columns if one["levels"] or one["low"] < one["high"]] or columns
    low, high = min(one["low"] for one in learned), max(one["high"] for one in learned)
    values = np.array(marginal["numbers"])
    counts = np.rint(np.array(marginal["shares"][:-2]) * old["profile"]["patients"]).astype(np.int64)
    measured = marginal["binned"] or is_measured(np.repeat(values, counts))
    return marginal | {
        "span": (low, high),
        "negatives": low < 0,
        "seen": () if marginal["binned"] or (measured and (values % 1).any()) else marginal["numbers"],
        "measured": measured,
    }
