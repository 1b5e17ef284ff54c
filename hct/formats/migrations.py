"""Stored formats. A bundle of an earlier release is brought to the present shape as it is read."""

from typing import Any

import numpy as np

from hct.cohort.conventions import KNOWN_QUANTITIES, time_unit
from hct.cohort.features import is_measured
from hct.cohort.history import DEATH
from hct.cohort.horizons import bare_horizon
from hct.cohort.spelling import name_key
from hct.cohort.study import PACE_QUANTILES
from hct.rounding import significant
from hct.screening.drift import Marginal
from hct.screening.ranges import limits_of

FORMAT_VERSION = 4


def current_recipe(recipe: dict[str, Any], format_version: int) -> dict[str, Any]:
    """The contents of a `recipe.json`, as this release would have written them."""
    for migrate in (_from_format_1, _from_format_2, _from_format_3)[format_version - 1 :]:
        recipe = migrate(recipe)
    return recipe


def _from_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Format 3 kept an outcome of two columns beside the history, and knew a moving feature by the end of its name."""
    study = {"causes": (), "history": (), "outcome": (), "sources": {}, "competing_columns": ()} | old["study"]
    if study["outcome"]:
        study["competing"] = study["causes"][1:]
    else:
        study |= _as_history(study)
    for key in ("event_column", "event_codes", "competing_columns", "flag_codes", "usual_follow_up"):
        study.pop(key, None)
    # Whether the training table's events ended late is not known, so a later table is held only to its pace.
    study |= {"late_events": True, "pace": _pace(old["ensemble"]["causes"][0]["calibration"]["cumulative_hazard"])}
    later = [_stage_from_format_3(stage, study.get("time_unit")) for stage in old.get("later", ())]
    return _stage_from_format_3(old, None) | {"study": study, "later": later}


def _as_history(study: dict[str, Any]) -> dict[str, Any]:
    """An event for each cause: first those that the event column codes, and then those with a flag column each."""
    time = study["time_column"]
    flag_columns = study["competing_columns"]
    coded_causes = max(1, len(study["causes"])) - len(flag_columns)
    causes = []
    for coded in range(1, coded_causes + 1):
        codes = {code: int(cause == coded) for code, cause in study.get("event_codes", {}).items()}
        causes.append((study["event_column"], codes))
    causes += [(column, study.get("flag_codes", {}).get(column, {})) for column in flag_columns]
    words = list(study.get("cause_descriptions", {}).values()) or [study.get("event_name") or "the event"] * len(causes)

    history = {event["name"]: event for event in study["history"]}
    names = []
    for number, (column, codes) in enumerate(causes):
        columns = {"time_column": time, "flag_column": column}
        with_same_columns = [name for name, event in history.items() if columns.items() <= event.items()]
        if with_same_columns and coded_causes == 1:
            name = with_same_columns[0]
        elif study.get("event_name") == DEATH and DEATH not in history:
            name = DEATH
        else:
            name = f"{time}:{column}:{number}"
        names.append(name)
        history[name] = columns | {"name": name, "codes": codes, "words": words[number]}
    return {"history": list(history.values()), "outcome": names[:1], "competing": names[1:]}


def _pace(cumulative_hazard: dict[str, list[float]]) -> dict[str, Any]:
    risks = -np.expm1(-np.array(cumulative_hazard["y"]))
    times = np.interp(risks[-1] * np.array(PACE_QUANTILES), risks, cumulative_hazard["x"])
    return {"share": float(risks[-1]), "times": [significant(time, 2) for time in times]}


def _stage_from_format_3(stage: dict[str, Any], unit: str | None) -> dict[str, Any]:
    suffixes = ("(day)", ", recency)", ", early days)")
    encoders = []
    for encoder in stage["encoders"]:
        numbers = [column | {"is_moving": column["name"].endswith(suffixes)} for column in encoder["numbers"]]
        encoders.append(encoder | {"numbers": numbers})
    if course := stage.get("course"):
        course = {"days": course["days"], "events": course["events"], "clock": {"unit": unit}}
    return stage | {"encoders": encoders, "course": course}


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
    limit = calibration.pop("limit")
    calibration["cumulative_hazard"] = calibration.pop("clock")
    features = [
        feature | {"declared": feature["kind"] == "number" and name_key(feature["name"]) in KNOWN_QUANTITIES}
        for feature in old["table"]["features"]
    ]
    horizons = [bare_horizon(time) for time in old["horizons"]]
    marginals = [_with_span(marginal, old) for marginal in old["profile"]["marginals"]]
    unit = time_unit(name_key(old["table"]["time_column"]))
    return {
        **{key: old[key] for key in ("synthetic", "members", "repeats", "encoders")},
        "profile": old["profile"] | {"marginals": marginals},
        "study": old["table"] | {"features": features, "horizons": horizons, "time_unit": unit},
        "ensemble": {"causes": [{"combiner": old["combiner"], "calibration": calibration}], "limit": limit},
    }


def _with_span(marginal: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept a number's range only in its encoders, and named every value of a few-valued one."""
    if not marginal["numbers"]:
        return marginal
    numbers = (column for encoder in old["encoders"] for column in encoder["numbers"])
    by_fold = [column for column in numbers if column["name"] == marginal["name"]]
    learned = [column for column in by_fold if column["levels"] or column["low"] < column["high"]] or by_fold
    low = min(column["low"] for column in learned)
    high = max(column["high"] for column in learned)
    values = np.array(marginal["numbers"])
    counts = np.rint(np.array(marginal["shares"][:-2]) * old["profile"]["patients"]).astype(np.int64)
    measured = marginal["binned"] or is_measured(np.repeat(values, counts))
    return marginal | {
        "span": (low, high),
        "negatives": low < 0,
        "seen": () if marginal["binned"] or (measured and (values % 1).any()) else marginal["numbers"],
        "measured": measured,
    }
