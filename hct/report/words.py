"""Numbers and names as the report writes them."""

from collections.abc import Sequence

from hct.cohort import Feature, Study
from hct.cohort.conventions import KNOWN_TITLES, YEAR_COLUMNS
from hct.cohort.spelling import capitalized, means_unknown, name_key
from hct.cohort.study import Outcome
from hct.evaluation import Estimate

PERCENT = "%"  # a format for `number`, beside Python's own
WHOLE_PERCENT = "whole%"  # another, which never has a decimal


def number(value: float, spec: str = ".3f") -> str:
    """A value that rounds to zero has no sign. Percentages are whole, except near 0 and 100."""
    if spec == PERCENT:
        return f"{value:z.{percent_decimals(value)}%}"
    if spec == WHOLE_PERCENT:
        percent = round(100 * value)
        if percent < 1:
            return "<1%"
        return ">99%" if percent > 99 else f"{percent}%"
    text = format(value, spec)
    return text.lstrip("+-") if float(text.replace(",", "").rstrip("%")) == 0 else text


def percent_decimals(value: float) -> int:
    return 1 if 0 < value < 0.095 or 0.995 <= value < 1 else 0


def with_interval(estimate: Estimate, spec: str = ".3f") -> str:
    value = number(estimate.value, spec)
    if estimate.low is None or estimate.high is None:
        return f"{value} (too few patients for an interval)"
    return f"{value} ({number(estimate.low, spec)} to {number(estimate.high, spec)})"


def listed(items: Sequence[str], most: int = 30) -> str:
    """For example "a, b and c", or "a, b and others" when there are more than `most`."""
    shown = [*items[:most], "others"] if len(items) > most else items
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def level_name(label: str, column: str, study: Study) -> str:
    """A group or subgroup. A bare code would read as a figure, so it is shown with its column."""
    name = label if any(map(str.isalpha, label)) else f"{column} {label}"
    return f"{name} (may mean unknown)" if study.is_unknown_group(label) and not means_unknown(label) else name


def in_a_sentence(level: str) -> str:
    """A bare code would read as a figure."""
    return f"the value {level}" if level.removeprefix("-").replace(".", "").isdigit() else level


def feature_title(feature: Feature) -> str:
    is_year = name_key(feature.title) in YEAR_COLUMNS
    described = capitalized(feature.description) or KNOWN_TITLES.get(name_key(feature.name), feature.name)
    title = "Year of transplant" if is_year else described
    return title if feature.unit.casefold() in title.casefold() else f"{title} ({feature.unit})"


def outcome_title(study: Study, outcome: Outcome) -> str:
    """One of several outcomes, as its column gives it."""
    if outcome.is_survival:
        return capitalized(outcome.outcome_name or "")
    return capitalized(study.for_outcome(outcome).cause_in_words(1))


def start_in_words(study: Study) -> str:
    """When the first prediction is made, as in "at the transplant" or, for a cohort of survivors, "at 12 months"."""
    return study.time_in_words(study.start) if study.start else "the transplant"
