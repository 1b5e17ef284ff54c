"""Each centre against the others. A verdict is shown with its observed risk, or is withheld with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study
from hct.cohort.spelling import capitalized
from hct.disclosure import FEWEST_SHOWN
from hct.evaluation import Estimate
from hct.evaluation.centres import FALSE_ALARMS, Centre, CentreComparison, Standing, Verdict
from hct.report.charts import Axis, Chart, Series
from hct.report.layout import Part, sentences
from hct.report.tables import WITHHELD, Cell, Column, Row, Table, count_cell, estimate_cell, number_cell, text_cell
from hct.report.views import View
from hct.report.words import with_interval
from hct.results import OnDay

MOST_NAMED = 12  # centres in the short report

_SMALL_CENTRES = f"Centres of under {FEWEST_SHOWN} patients, together"
_LIMITS = "Brackets hold the 95% limits around what is expected."
_TOO_FEW = f"under {FEWEST_SHOWN} patients had the event, or under {FEWEST_SHOWN} did not"
_TOO_FEW_COMPETING = f"under {FEWEST_SHOWN} patients had the competing event"
_OF_SURVIVAL: dict[Verdict, str] = {
    "as expected": "as expected",
    "higher risk": "lower survival",
    "lower risk": "higher survival",
}


@dataclass(frozen=True)
class _Measure:
    """What the centres are compared on: the first cause's risk or, beside it where causes compete, survival."""

    view: View
    is_survival: bool = False

    @property
    def title(self) -> str:
        return capitalized(self.view.study.at_risk_in_words) if self.is_survival else f"Risk of {self.view.event}"

    def standing(self, centre: Centre) -> Standing:
        return centre.any_event if self.is_survival and centre.any_event else centre

    def in_words(self, verdict: Verdict) -> str:
        return _OF_SURVIVAL[verdict] if self.is_survival else verdict

    def withheld(self, centre: Centre) -> str:
        """Why; empty if it may be shown. Survival and one cause would together give the other's withheld count."""
        rule = self.view.rule
        if not rule.shows_risk(self.standing(centre).events, centre.patients):
            return f"{self.title}: withheld, since {_TOO_FEW}."
        tells_of_twin = self.view.has_twin and not self.is_survival
        if tells_of_twin and centre.any_event and not rule.shows(centre.any_event.events - centre.events):
            return f"{self.title}: withheld, since {_TOO_FEW_COMPETING}."
        return ""

    def verdict(self, centre: Centre) -> Verdict | None:
        """The one that is shown. Beside its limits, a verdict would tell of a withheld count."""
        return None if self.withheld(centre) else self.standing(centre).verdict


def centre_parts(view: View) -> list[Part]:
    view = _with_twin(view, view.study)
    found = next((comparison for comparison in view.validation.centres if comparison.horizon == view.horizon), None)
    if found is None:
        return []
    measures = _measures(view)
    overall = view.calibration(view.evaluation.overall, found.horizon)
    ratio = overall and overall.observed_over_expected
    lead = sentences(
        f"At {view.when(found.horizon)}, each centre is compared with the typical one, given its patients' features.",
        ratio and f"All together, they had {with_interval(ratio, '.2f')} times the predicted risk of {view.event}.",
        *(_tally(measure, found.centres) for measure in measures),
    )
    worse, better = _flagged(measures, found.centres)
    in_turns = [centre for centre in chain.from_iterable(zip_longest(worse, better)) if centre]
    named = [centre for centre in (*worse, *better) if centre in in_turns[:MOST_NAMED]]
    note = sentences(
        len(named) < len(in_turns)
        and f"The table has {len(named)} of the {len(in_turns)} centres outside a limit: the largest on each side.",
        _LIMITS,
        "Rounding can make a risk equal to the limit that it passes. Whatever the features miss of a centre's patients "
        "counts as its own doing.",
    )
    charts = [_funnel(measure, found.centres) for measure in measures]
    items = _without_verdict(measures, found.centres)
    return [Part(lead=lead, charts=charts, tables=[_table(view, found, named, "")], items=items, note=note)]


def centre_details(main: View, day: OnDay) -> list[Part]:
    """For the main outcome, and then for each other."""
    views = {f"{main.prefix}centres": _with_twin(main, main.study)}
    for name, validation in list(day.outcomes.items())[1:]:
        views[f"{main.prefix}{name}_centres"] = _with_twin(View(validation, 1), main.study)
    parts = []
    for file, view in views.items():
        title = sentences(f"Risk of {view.event}", main.is_external and "in external validation")
        tables = [_table(view, comparison, comparison.centres, file) for comparison in view.validation.centres]
        if tables:
            parts.append(Part(title, lead=_LIMITS, tables=tables))
    return parts


def _with_twin(view: View, study: Study) -> View:
    """`study` is the one that has all the outcomes."""
    twins = [
        outcome for outcome in study.outcomes if outcome.competing and set(outcome.events) == set(view.study.events)
    ]
    return replace(view, has_twin=len(twins) > 1)


def _measures(view: View) -> list[_Measure]:
    return [_Measure(view), _Measure(view, is_survival=True)] if view.study.causes else [_Measure(view)]


def _tally(measure: _Measure, centres: Sequence[Centre]) -> str:
    verdicts = Counter(measure.verdict(centre) for centre in centres)
    judged = len(centres) - verdicts[None]
    return sentences(
        f"{measure.title}: of {len(centres):,} centres, {judged:,} have a verdict, and {verdicts[None]:,} have none.",
        bool(judged)
        and f"Outside their limits are {verdicts['higher risk']:,} with {measure.in_words('higher risk')} and "
        f"{verdicts['lower risk']:,} with {measure.in_words('lower risk')}, where chance alone would put about "
        f"{FALSE_ALARMS * judged:.1f} in all.",
    )


def _flagged(measures: Sequence[_Measure], centres: Sequence[Centre]) -> tuple[list[Centre], list[Centre]]:
    """Those that do worse on any measure, and the others that do better; the largest first."""
    worse = []
    better = []
    for centre in sorted(centres, key=lambda centre: -centre.patients):
        verdicts = [measure.verdict(centre) for measure in measures]
        if "higher risk" in verdicts:
            worse.append(centre)
        elif "lower risk" in verdicts:
            better.append(centre)
    return worse, better


def _why_no_verdict(measures: Sequence[_Measure], centre: Centre) -> list[str]:
    return [centre.note] if centre.note else [why for measure in measures if (why := measure.withheld(centre))]


def _without_verdict(measures: Sequence[_Measure], centres: Sequence[Centre]) -> list[str]:
    reasons = Counter(reason for centre in centres for reason in _why_no_verdict(measures, centre))
    items = [f"{count:,} without a verdict. {reason}" for reason, count in reasons.most_common()]
    hidden = sum(
        any(one.withheld(centre) and one.standing(centre).is_flagged for one in measures) for centre in centres
    )
    if hidden:
        items.append(f"Among the withheld, {hidden:,} outside the limits. A report with exact counts names them.")
    return items


def _cell(measure: _Measure, centre: Centre) -> Cell:
    """The verdict above its figures, so that a phone shows it for both measures."""
    view = measure.view
    standing = measure.standing(centre)
    if standing.observed is None:
        return Cell(aside="not known")
    if measure.withheld(centre):
        return Cell(aside=WITHHELD)
    risk = view.rule.rounded_risk(standing.observed)
    limits = view.rounded(Estimate(value=standing.expected, low=standing.low, high=standing.high))
    observed = number_cell(1 - risk if measure.is_survival else risk, view.percent)
    expected = estimate_cell(limits.complement if measure.is_survival else limits, view.percent)
    verdict = measure.in_words(standing.verdict) if standing.verdict else ""
    figures = f"{observed.text}, for {expected.text} expected {expected.aside}"
    return Cell(verdict, figures, (*observed.fields, *expected.fields, verdict))


def _table(view: View, found: CentreComparison, centres: Sequence[Centre], file: str) -> Table:
    measures = _measures(view)
    columns = [Column("Patients", ("patients",), on_page=False), Column("Horizon", ("horizon",), on_page=False)]
    for measure in measures:
        prefix = "survival_" if measure.is_survival else ""
        fields = tuple(prefix + field for field in ("observed", "expected", "low", "high", "verdict"))
        columns.append(Column(measure.title, fields))

    def row(name: str, patients: int, cells: Sequence[Cell], remark: str = "") -> Row:
        size = count_cell(view.rule, patients)
        horizon = text_cell(view.name_of(found.horizon))
        return Row(name, [size, horizon, *cells], tag=f"{size.text} patients", remark=remark)

    rows = []
    for centre in (centre for centre in centres if view.rule.shows(centre.patients)):
        cells = [_cell(measure, centre) for measure in measures]
        rows.append(row(centre.name, centre.patients, cells, sentences(*_why_no_verdict(measures, centre))))
    if small := sum(centre.patients for centre in centres if not view.rule.shows(centre.patients)):
        rows.append(row(_SMALL_CENTRES, small, [Cell()] * len(measures)))
    return Table(file, Column(f"Centre, at {view.when(found.horizon)}", ("centre",)), columns, rows)


def _funnel(measure: _Measure, centres: Sequence[Centre]) -> Chart:
    """Each centre has its own limits, since its patients' risks and follow-up are its own."""
    rule = measure.view.rule
    judged = sorted(filter(measure.verdict, centres), key=lambda centre: centre.patients)
    standings = [measure.standing(centre) for centre in judged]
    sizes = rule.rounded([centre.patients for centre in judged]).astype(np.float64)
    expected = np.array([rule.rounded_risk(standing.expected) for standing in standings])

    def above_expected(risks: Sequence[float | None]) -> Floats:
        shown = np.array([rule.rounded_risk(risk or 0) for risk in risks])
        return np.asarray(expected - shown if measure.is_survival else shown - expected)

    observed = above_expected([standing.observed for standing in standings])
    low = above_expected([standing.low for standing in standings])
    high = above_expected([standing.high for standing in standings])
    series = [Series("guide", sizes, low, "95% limits"), Series("guide", sizes, high)]
    for style, verdict in enumerate(_OF_SURVIVAL):
        if (rows := np.array([standing.verdict == verdict for standing in standings], dtype=bool)).any():
            series.append(Series("points", sizes[rows], observed[rows], capitalized(measure.in_words(verdict)), style))
    reach = float(np.abs([0.05, *observed, *low, *high]).max())
    across = Axis.over(0, sizes.max(initial=10), "Patients")
    up = Axis.over(-reach, reach, "Observed minus expected", percent=True)
    return Chart(f"{measure.title}, in each centre with a verdict", across, up, series)
