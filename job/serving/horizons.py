"""The times for which the calculator gives figures."""

import math
from collections.abc import Iterator

import numpy as np

from hct.cohort import Study
from hct.cohort.horizons import DEFAULT_HORIZONS, horizon_of
from hct.cohort.spelling import capitalized
from job.serving.form import Form, horizon_in_words

WANTED = 3  # horizons on a later day
STEP = 1.2  # a time adds little to one that it does not exceed by this factor: 24 months tells little on day 700

Mark = tuple[float, str]  # a time from the transplant, and its words


def marks_of(form: Form, day: float | None, limit: float) -> list[Mark]:
    """Today, and then each horizon. Follow-up supports the times below `limit`."""
    study = form.study
    today = max((day or 0) * form.day_length, float(np.nextafter(study.start, np.inf)))
    stated = [(horizon.time, horizon_in_words(study, horizon.time)) for horizon in study.horizons]
    start = study.time_in_words(study.start) if study.start else "Transplant"
    now = (today, start if day is None else f"{capitalized(form.unit)} {day:g}")
    if day is None and stated:
        return [now, *stated]

    horizons = [(time, words) for time, words in stated if STEP * today <= time < limit]
    last = float(np.nextafter(limit, 0))
    count = round(last / form.day_length, 0 if study.time_unit else 2)
    end = (last, f"{capitalized(form.unit)} {count:g}")
    for time, words in (*_usual(study, limit), end):
        is_apart = all(max(time, other) >= STEP * min(time, other) for other, _ in horizons)
        if len(horizons) < WANTED and STEP * today <= time < limit and is_apart:
            horizons.append((time, words))
    return [now, *sorted(horizons or [end])]


def _usual(study: Study, limit: float) -> Iterator[Mark]:
    """The customary horizons, and after them every whole year."""
    if study.time_unit is None:
        return
    years = math.floor(limit / horizon_of("12m", study.time_unit).time)
    for months in (*DEFAULT_HORIZONS, *range(12, 12 * years + 1, 12)):
        yield horizon_of(f"{months:g}m", study.time_unit).time, f"{months:g} months"
