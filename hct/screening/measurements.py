"""Where measurements are missing, old, or far from those of training."""

from collections.abc import Iterator

import numpy as np

from hct.arrays import Bools, Floats
from hct.cohort import Patients, Study
from hct.cohort.history import DEATH
from hct.cohort.measurements import MeasuredValue, Measuring
from hct.cohort.spelling import name_key
from hct.course.summaries import Summaries
from hct.screening.cautions import Concern, Finding

FAR = 0.5  # training ranges. Results have long tails, and a new patient's often lie a little beyond the old ones
LATE = 3  # times the usual time of a first result
CHANGE = 1.5  # a ratio between two training tables that is not put down to other patients
FAR_BELOW = 3  # times less than the lowest, which a range from near 0 would not show


def measurement_findings(study: Study, summaries: Summaries, patients: Patients) -> Iterator[Finding]:
    measuring = study.measuring
    if measuring is None or patients.measurements is None:
        return
    day = np.broadcast_to(study.day_of(patients.day), len(patients))
    known = patients.measurements.as_of(day, study.clock)
    has_none = known.counts == 0
    reason = "The patient has no measurement by that day, so the prognosis is that without measurements."
    yield Finding(has_none & ((day > 0) | (0 in summaries.usual_from)), reason, concern=Concern.BLANK)
    yield Finding(known.has_untimed, "A measurement has no time, so it is ignored. Give its time.")
    yield Finding(
        _seem_on_another_clock(study, measuring, patients, day),
        "The measurements begin late and go on after that day. Check that their times are in "
        f"{study.time_unit or 'the unit of training'}.",
    )
    last_results, last_times = known.last()
    is_lacking = summaries.is_lacking(day[:, None] - last_times, day)
    is_stale = summaries.is_stale(last_times, day)
    has_no_label = summaries.by_value(last_results) == 0
    for place, (value, series) in enumerate(measuring.with_first_series(known.series())):
        name = value.title
        reason = f"{name} has no result by that day, as nearly all training patients had. The prognosis does without."
        yield Finding(is_lacking[:, place] & ~has_none, reason, concern=Concern.BLANK)
        yield Finding(is_stale[:, place], f"The last result of {name} is older than in training, and may not hold now.")
        if value.labels:
            reason = f"The last result of {name} is a label that the model has not learned, and counts as none."
            yield Finding(has_no_label[:, place], reason)
        yield Finding(
            np.isin(np.arange(len(patients)), series.patient[_is_far(value, series.results)]),
            f"{name} has a result far outside the training patients' range, which counts as the nearest seen. Check "
            "the number and its unit.",
        )


def changed_measuring(before: Measuring, now: Measuring, unit_ratio: float) -> Iterator[str]:
    """How a later training table's values differ from an earlier one's as a whole. The ratio is that of the clocks."""
    earlier = {name_key(value.name): value for value in before.values}
    for value in now.values:
        if (old := earlier.get(name_key(value.name))) is None:
            continue
        if value.results_each < old.results_each / CHANGE:
            yield f"A patient has {value.results_each:g} results of {value.name}, and had {old.results_each:g}."
        elif min(value.usual_results, default=0) > 0 and min(old.usual_results, default=0) > 0:
            then = np.interp(value.usual_times, np.multiply(old.usual_times, unit_ratio), old.usual_results)
            if not 1 / CHANGE < (ratio := np.median(value.usual_results / then)) < CHANGE:
                yield f"The results of {value.name} are {ratio:.2g} times what they were. Check its unit."
    if before.first_time and not 1 / LATE < now.first_time / (before.first_time * unit_ratio) < LATE:
        yield f"The measurements begin at {now.first_time:g}, and began at {before.first_time:g}. Check their times."


def _seem_on_another_clock(study: Study, measuring: Measuring, patients: Patients, day: Floats) -> Bools:
    """Times in a smaller unit make old results look new. Follow-up that covers the results shows that they are not."""
    assert patients.measurements is not None
    known_until = day
    for event in (event for name, event in patients.history.events.items() if name in (DEATH, *study.endings)):
        known_until = np.fmax(known_until, np.where(np.isfinite(event.until), event.until, np.nan))
    begin_late = patients.measurements.first_time_after(0, study.clock) > LATE * (measuring.first_time or np.inf)
    return np.asarray(begin_late & (patients.measurements.last_time > 2 * known_until) & (day > 0))


def _is_far(value: MeasuredValue, results: Floats) -> Bools:
    if not value.span:
        return np.zeros(len(results), dtype=bool)
    low, high = value.span
    margin = FAR * (high - low)
    lowest = max(low - margin, low / FAR_BELOW) if low >= 0 else low - margin
    return (results < lowest) | (results > high + margin)
