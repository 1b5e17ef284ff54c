"""Stored formats. A bundle of an earlier release is brought to the present shape as it is read."""

from typing import Any

from hct.cohort.horizons import bare_horizon

FORMAT_VERSION = 2


def current_recipe(recipe: dict[str, Any], format_version: int) -> dict[str, Any]:
    """The contents of a `recipe.json`, as this release would have written them."""
    return _from_format_1(recipe) if format_version == 1 else recipe


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a single cause, and kept its horizons beside the study."""
    calibration = dict(old["calibration"])
    limit, calibration["cumulative_hazard"] = calibration.pop("limit"), calibration.pop("clock")
    return {
        **{key: old[key] for key in ("synthetic", "members", "repeats", "encoders", "profile")},
        "study": old["table"] | {"horizons": [bare_horizon(time) for time in old["horizons"]]},
        "ensemble": {"causes": [{"combiner": old["combiner"], "calibration": calibration}], "limit": limit},
    }
