"""The figures of `hct-job score`."""

import numpy as np

from hct.arrays import Floats, Texts
from hct.cohort import Outcomes
from hct.metrics import concordance, strata, stratified_score
from hct.record import Record
from job.cli.terminal import number, say, show_table


class GroupScore(Record):
    name: str
    patients: int
    events: int
    concordance: float | None


class SubmissionScore(Record):
    score: float | None  # the competition's: every group is a stratum
    score_small_groups_pooled: float | None  # as `score` in scores.json
    concordance: float | None  # all patients together
    groups: tuple[GroupScore, ...]


def score_submission(outcomes: Outcomes, groups: Texts, risk: Floats) -> SubmissionScore:
    """With competing events, the risk is taken to rank the first cause, as a run's does."""
    outcomes = outcomes.subdistribution(1)
    names, codes = np.unique(groups, return_inverse=True)
    rows = {name: codes == code for code, name in enumerate(names)}
    return SubmissionScore(
        score=stratified_score(outcomes, risk, codes),
        score_small_groups_pooled=stratified_score(outcomes, risk, strata(outcomes, groups)),
        concordance=concordance(outcomes, risk),
        groups=tuple(
            GroupScore(
                name=name,
                patients=int(in_group.sum()),
                events=int(outcomes.event[in_group].sum()),
                concordance=concordance(outcomes.take(in_group), risk[in_group]),
            )
            for name, in_group in rows.items()
        ),
    )


def print_score(result: SubmissionScore) -> None:
    say(f"Score: {number(result.score, 10)}")
    say(f"With small groups pooled: {number(result.score_small_groups_pooled, 10)}")
    say(f"Concordance of all patients: {number(result.concordance, 10)}")
    show_table(
        ["Group", "Patients", "Events", "Concordance"],
        [[group.name, group.patients, group.events, number(group.concordance)] for group in result.groups],
    )
