"""The model itself: its members, how its networks trained, and what they learned from."""

from collections.abc import Mapping, Sequence

import numpy as np

from hct.members import LearningCurve
from hct.members.targets import TARGETS
from hct.report.charts import Axis, Chart, Series
from hct.report.layout import Part, sentences
from hct.report.tables import Column, Row, Table, number_cell, text_cell
from hct.report.views import View
from hct.report.words import listed
from hct.results import Results
from hct.results.scores import Scores

BINS = 20
MAX_FITS = 15  # drawn per network


def model_parts(view: View, results: Results) -> list[Part]:
    scores = results.scores
    cohort = results.cross_validation.cohort
    study = cohort.study
    names = [feature.name for feature in cohort.study.features]
    joined = "a stacker fitted to the concordance" if scores.combiner == "stacker" else "the risk formula"
    lead = sentences(
        "Each member is one library trained on one target. Event members learn whether an event comes, timing members "
        "how early, and direct members a risk.",
        bool(study.causes) and "Each cause has its own members.",
        len(scores.members) > study.cause_count and f"They are joined by {joined}.",
        bool(scores.horizons) and "The result is calibrated into probabilities.",
        "Every fold is scored with weights and a calibration that were fitted on the other folds.",
        f"The stacker scores {scores.score:.4f}, and the plain risk formula {scores.formula_score:.4f}."
        if scores.combiner == "stacker" and scores.score is not None and scores.formula_score is not None
        else None,
    )
    score = "equity score" if scores.cross_validation.stratum_count > 1 else "concordance"
    note = (
        f"A member's score is the {score} of its predictions alone, and an event or timing member answers only half "
        "the question. Weights add up to 1 among the event members, and among the timing members. A direct member's "
        "weight is its spread as a share of the final risk's. Seconds are for all of a member's fits."
    )
    columns = sentences(
        f"Features ({len(names)}): {listed(names, 100)}.",
        study.group_column and f"The group column is {'one' if study.group_column in names else 'not one'} of them.",
        bool(scores.unused_columns) and f"Columns that were not used: {listed(scores.unused_columns)}.",
    )
    parts = [Part("Members", lead, tables=[_members_table(scores)], note=note), Part("Columns", columns)]
    if networks := training_charts(results.histories):
        parts.append(Part("Training of the networks", charts=networks))
    targets = dict.fromkeys(
        member.target for member in scores.members.values() if member.target not in ("cox", "event")
    )
    if charts := [_histogram(view, target) for target in targets if not study.causes]:
        lead = "What members learn in place of the raw times. In training, each fold computes them from its own rows."
        parts.append(Part("Transformed targets", lead, charts=charts))
    return parts


def _members_table(scores: Scores) -> Table:
    rows = [
        Row(
            name,
            [
                number_cell(member.score, ".4f"),
                number_cell(member.weight, ".2f"),
                *map(text_cell, (member.learner, member.target, member.role, member.size, member.fits)),
                number_cell(member.seconds, ",.1f"),
            ],
        )
        for name, member in scores.members.items()
    ]
    fields = ("weight", "library", "target", "role", "size", "fits", "seconds")
    columns = [Column("Score alone", ("score",)), *(Column(field.capitalize(), (field,)) for field in fields)]
    return Table("members", Column("Member", ("member",)), columns, rows, has_notes=False)


def _histogram(view: View, target: str) -> Chart:
    values = TARGETS[target].labels(view.cohort.outcomes).y
    across = Axis.over(values.min(), values.max(), "Target")
    counts, edges = np.histogram(values, BINS, (across.low, across.high))
    shown = view.rule.rounded(counts).astype(np.float64)
    return Chart(
        f"The target “{target}”", across, Axis.over(0, max(shown.max(), 10), "Patients"), [Series("bars", edges, shown)]
    )


def training_charts(histories: Mapping[str, Sequence[LearningCurve]]) -> list[Chart]:
    charts = []
    for name, fits in histories.items():
        charts.append(_by_epoch(f"{name}: loss", "Training loss", [fit.loss for fit in fits[:MAX_FITS]]))
        charts.append(
            _by_epoch(f"{name}: learning rate", "Learning rate", [fit.learning_rate for fit in fits[:MAX_FITS]])
        )
    return charts


def _by_epoch(title: str, label: str, fits: Sequence[tuple[float, ...]]) -> Chart:
    first, *others = ((np.arange(1.0, len(fit) + 1), np.array(fit)) for fit in dict.fromkeys(fits))
    series = [Series("faint", *fit, "" if at else "Other fits") for at, fit in enumerate(others)]
    series.append(Series("line", *first, "First fit" if others else ""))
    values = np.concatenate(fits)
    epochs = Axis.over(1, max(map(len, fits)), "Epoch", least_step=1)
    return Chart(title, epochs, Axis.over(values.min(), values.max(), label), tuple(series))
