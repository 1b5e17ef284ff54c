"""Each centre against the others. A verdict is shown with its observed risk, or is withheld with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study
from hct.disclosure import FEWEST_SHOWN
from hct.evaluation import Estimate
from hct.evaluation.centres import FALSE_ALARMS, Centre, CentreComparison, Standing, Verdict
from hct.report.charts import Axis, Chart, Series
from hct.report.layout import Part, sentences
from hct.report.tables import WITHHELD, Cell, Column, Row, Table, count_cell, estimate_cell, number_cell, text_cell
from hct.report.views import View
from hct.report.words import capital, with_interval
from hct.results import OnDay

MOST_NAMED = 12  # centres in the short report

_SMALL_CENTRES = f"Centres of under {FEWEST_SHOWN} patients, together"
_TOO_FEW = f"Withheld: under {FEWEST_SHOWN} patients had the event, or under {FEWEST_SHOWN} did not."
_TOO_FEW_COMPETING = f"Withheld: under {FEWEST_SHOWN} patients had the competing event."
_OF_SURVIVAL: dict[Verdict, str] = {
    "as expected": "as expected",
    "higher risk": "lower survival",
    "lower risk": "higher survival",
}


def centre_parts(view: View) -> list[Part]:
    view = _with_twin(view, view.study)
    found = next((comparison for comparison in view.validation.centres if comparison.horizon == view.horizon), None)
    if found is None:
        return []
    judged = [centre for centre in found.centres if _is_judged(view, centre, centre)]
    unjudged = [centre for centre in found.centres if not _is_judged(view, centre, centre)]
    overall = view.calibration(view.evaluation.overall, found.horizon)
    ratio = overall and overall.observed_over_expected
    outside = sum(centre.is_flagged for centre in judged)
    lead = sentences(
        f"The centres are compared with each other on the risk of {view.by(found.horizon)}, allowing for their "
        "patients' features.",
        ratio
        and f"All together, they had {with_interval(ratio, '.2f')} times the risk that the model predicts, and what "
        "is expected of each allows for that.",
        f"Of {len(found.centres):,} centres, {len(judged):,} have a verdict, and {len(unjudged):,} have none.",
        bool(judged)
        and f"Outside their limits: {outside:,}, where chance alone would put about {FALSE_ALARMS * len(judged):.1f}.",
    )
    flagged = sorted(
        (centre for centre in found.centres if _is_flagged(view, centre)), key=lambda centre: -centre.patients
    )
    reasons = Counter(_why_no_verdict(view, centre) for centre in unjudged)
    items = [f"{count:,} without a verdict. {reason}" for reason, count in reasons.most_common()]
    if withheld := sum(centre.is_flagged for centre in unjudged):
        items.append(f"Among the withheld, {withheld:,} outside the limits. A report with exact counts names them.")
    note = sentences(
        len(flagged) > MOST_NAMED and f"The table has the {MOST_NAMED} largest of {len(flagged)} outside a limit.",
        "Rounding can make a risk equal to the limit that it passes. Whatever the features miss of a centre's patients "
        "counts as its own doing.",
    )
    table = _table(view, found, flagged[:MOST_NAMED], "")
    return [Part(lead=lead, charts=[_funnel(view, judged)], tables=[table], items=items, note=note)]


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
            parts.append(Part(title, tables=tables))
    return parts


def _with_twin(view: View, study: Study) -> View:
    """`study` is the one that has all the outcomes."""
    twins = [
        outcome for outcome in study.outcomes if outcome.competing and set(outcome.events) == set(view.study.events)
    ]
    return replace(view, has_twin=len(twins) > 1)


def _why_withheld(view: View, centre: Centre, standing: Standing) -> str:
    """Empty if the risk may be shown. Survival and one cause would together give the other cause's withheld count."""
    if not view.rule.shows_risk(standing.events, centre.patients):
        return _TOO_FEW
    if view.has_twin and standing is centre and centre.any_event:
        return "" if view.rule.shows(centre.any_event.events - centre.events) else _TOO_FEW_COMPETING
    return ""


def _why_no_verdict(view: View, centre: Centre) -> str:
    return centre.note or _why_withheld(view, centre, centre)


def _is_judged(view: View, centre: Centre, standing: Standing) -> bool:
    """Beside its limits, a verdict would tell of a withheld count."""
    return standing.verdict is not None and not _why_withheld(view, centre, standing)


def _is_flagged(view: View, centre: Centre) -> bool:
    return any(
        standing and standing.is_flagged and _is_judged(view, centre, standing)
        for standing in (centre, centre.any_event)
    )


def _cells(view: View, centre: Centre, standing: Standing, as_survival: bool = False) -> list[Cell]:
    """Observed, expected with its limits, and the verdict."""
    if standing.observed is None:
        return [Cell(aside="not known"), Cell(), Cell()]
    if _why_withheld(view, centre, standing):
        return [Cell(aside=WITHHELD), Cell(), Cell()]
    observed = view.rule.rounded_risk(standing.observed)
    expected = view.rounded(Estimate(value=standing.expected, low=standing.low, high=standing.high))
    verdict: str = standing.verdict or ""
    if as_survival:
        observed = 1 - observed
        expected = expected.complement
        verdict = _OF_SURVIVAL[standing.verdict] if standing.verdict else ""
    return [number_cell(observed, view.percent), estimate_cell(expected, view.percent), text_cell(verdict)]


def _table(view: View, found: CentreComparison, centres: Sequence[Centre], file: str) -> Table:
    columns = [
        Column("Patients", ("patients",)),
        Column("Horizon", ("horizon",), on_page=False),
        Column(view.about or "Observed", ("observed",)),
        Column("Expected (limits)", ("expected", "low", "high")),
        Column("Verdict", ("verdict",)),
    ]
    if view.study.causes:
        columns += [
            Column(capital(view.study.at_risk_in_words), ("survival_observed",)),
            Column("Expected (limits)", ("survival_expected", "survival_low", "survival_high")),
            Column("Verdict", ("survival_verdict",)),
        ]
    horizon = text_cell(view.name_of(found.horizon))
    rows = []
    for centre in (centre for centre in centres if view.rule.shows(centre.patients)):
        cells = [count_cell(view.rule, centre.patients), horizon, *_cells(view, centre, centre)]
        if centre.any_event:
            cells += _cells(view, centre, centre.any_event, as_survival=True)
        rows.append(Row(centre.name, cells, remark=_why_no_verdict(view, centre)))
    if small := sum(centre.patients for centre in centres if not view.rule.shows(centre.patients)):
        rows.append(Row(_SMALL_CENTRES, [count_cell(view.rule, small), horizon, *[Cell()] * (len(columns) - 2)]))
    return Table(file, Column(f"Centre, at {view.when(found.horizon)}", ("centre",)), columns, rows)


def _funnel(view: View, judged: Sequence[Centre]) -> Chart:
    """Each centre has its own limits, since its patients' risks and follow-up are its own."""
    judged = sorted(judged, key=lambda centre: centre.effective_patients)
    sizes = view.rule.rounded([max(centre.effective_patients, FEWEST_SHOWN) for centre in judged]).astype(np.float64)

    def above_expected(risks: Sequence[float | None]) -> Floats:
        shown = view.rule.rounded_risk
        return np.array([shown(risk or 0) - shown(centre.expected) for centre, risk in zip(judged, risks, strict=True)])

    observed = above_expected([centre.observed for centre in judged])
    low = above_expected([centre.low for centre in judged])
    high = above_expected([centre.high for centre in judged])
    series = [Series("guide", sizes, low, "95% limits"), Series("guide", sizes, high)]
    for style, verdict in enumerate(_OF_SURVIVAL):
        if (rows := np.array([centre.verdict == verdict for centre in judged], dtype=bool)).any():
            series.append(Series("points", sizes[rows], observed[rows], capital(verdict), style))
    reach = float(np.abs([0.05, *observed, *low, *high]).max())
    across = Axis.over(0, sizes.max(initial=10), "Patients, allowing for censoring")
    up = Axis.over(-reach, reach, "Observed minus expected", percent=True)
    return Chart(f"Risk of {view.event}, in each centre with a verdict", across, up, series)
