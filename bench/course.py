"""One run of `--outcome all` beside the release's separate runs, on the same patients and folds.

    python bench/course.py [STUDY ...]

Each outcome is judged from the transplant to 24 months, and survival also from days 30 and 100 to 24 months, and from
one year to 36. The risk of either release is its mean predicted incidence at the horizons of that span.
"""

import logging
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from course_studies import LANDMARKS, STUDIES, Prepared, prepared
from harness import Measured, print_table, run

from hct.cohort import Cohort, Outcomes
from hct.cohort.horizons import horizon_of
from hct.evaluation import integrated_brier, observed_risk
from hct.metrics import concordance

# For each outcome: the release's run that gives it, and the start of its columns' names there.
IN_RELEASE = {
    "os": ("os", "event_free"),
    "dfs": ("dfs", "event_free"),
    "relapse": ("relapse", "incidence_relapse"),
    "nrm": ("relapse", "incidence_death"),
    "grfs": ("grfs", "event_free"),
}


def incidences(table: pd.DataFrame, prefix: str, horizons: list[int]) -> np.ndarray:
    values = table[[f"{prefix}_{horizon}" for horizon in horizons]].to_numpy()
    return values if prefix.startswith(("incidence", "relapse", "nrm")) else 1 - values


def judged(outcomes: Outcomes, risks: np.ndarray, horizons: list[int]) -> tuple[float, float]:
    """The concordance within the span, and the integrated Brier score."""
    in_time = outcomes.time <= horizons[-1]
    span = Outcomes(outcomes.time.clip(max=horizons[-1] + 1e-6), outcomes.event & in_time, outcomes.cause * in_time)
    brier = integrated_brier(outcomes, np.array(horizons, dtype=float), 1 - risks, cause=1)
    return concordance(span.subdistribution(1), risks.mean(axis=1)), brier


def over_expected(cohort: Cohort, risks: np.ndarray, horizon: int, rows: np.ndarray) -> tuple[float, bool] | None:
    """The ratio, and whether it is within 0.9 to 1.1 or within noise of 1."""
    observed = observed_risk(cohort, horizon, rows=rows) if rows.sum() >= 30 else None
    if observed is None or observed.low is None:
        return None
    expected = risks[rows, -1].mean()
    ratio = observed.value / expected
    return ratio, bool(0.9 <= ratio <= 1.1 or observed.low <= expected <= observed.high)


def questions(study: Prepared, ours: Measured) -> Iterator[tuple[str, Cohort, list[int], np.ndarray, np.ndarray]]:
    """Each one's name, patients and horizons, and the incidences of this checkout and of the release."""
    cohort, separate = study.cohort(), study.separate_runs()
    for outcome in cohort.study.outcomes:
        (name, prefix), horizons = IN_RELEASE[outcome.name], [6, 12, 24]
        risks = incidences(ours.oof, outcome.name, horizons), incidences(separate[name].oof, prefix, horizons)
        yield outcome.name, cohort.for_outcome(outcome)[0], horizons, *risks
    tables = [
        pd.read_parquet(one.run / "landmarks.parquet").set_index(["landmark", "ID"]) for one in (ours, separate["os"])
    ]
    for day in LANDMARKS.split(","):
        at_risk = cohort.take(cohort.is_at_risk(horizon_of(day, "months").time))
        horizons = [24, 36] if day == "1y" else [6, 12, 24]
        risks = (incidences(table.loc[day].loc[at_risk.patients.ids], "event_free", horizons) for table in tables)
        yield day, at_risk, horizons, *risks


def histories(cohort: Cohort, day: str) -> dict[str, np.ndarray]:
    time, events = horizon_of(day, "months").time, cohort.patients.history.events
    had = {
        name: events[name].status(time, cohort.study.clock) == 1 for name in ("relapse", "agvhd34") if name in events
    }
    return {f"after {name}": rows for name, rows in had.items()} | {"with neither": ~np.any(list(had.values()), axis=0)}


def main(names: list[str]) -> None:
    gains, ratios, times, over_cox = [], [], [], []
    for study in map(prepared, names):
        ours = run(f"course-{study.name}", *study.options, "--outcome", "all", "--landmarks", LANDMARKS)
        times.append((study.name, ours.seconds, sum(one.seconds for one in study.separate_runs().values())))
        over_cox += [one.cox.concordance_gain.value for one in ours.scores.landmarks]
        for name, cohort, horizons, new, old in questions(study, ours):
            (rank, brier), (old_rank, old_brier) = (judged(cohort.outcomes, one, horizons) for one in (new, old))
            gains.append((study.name, name, rank - old_rank, 100 * (brier / old_brier - 1)))
            subsets = {"all": np.ones(len(cohort), dtype=bool)} | (
                histories(cohort, name) if name not in IN_RELEASE else {}
            )
            for who, rows in subsets.items():
                if found := over_expected(cohort, new, horizons[-1], rows):
                    ratios.append((study.name, name, who, *found))
    table = pd.DataFrame(gains, columns=["study", "question", "concordance", "brier"])
    means = table.groupby("question", sort=False)[["concordance", "brier"]].mean()
    print_table(["Outcome or day", "Gain in concordance", "Brier score, %"], means.itertuples())
    print(f"\nMean gain {table.concordance.mean():+.4f}, Brier score {table.brier.mean():+.2f}%.")
    print("Least gain: {} {} {:+.4f}.".format(*table.loc[table.concordance.idxmin()]))
    print(f"Over landmark Cox: {np.mean(over_cox):+.4f} on average, and {min(over_cox):+.4f} at least.")
    print(f"Observed over expected, {len(ratios)} ratios. Those outside 0.9 to 1.1:")
    print_table(
        ["Study", "Outcome or day", "Who", "Ratio", "Within noise"], (one for one in ratios if abs(one[3] - 1) > 0.1)
    )
    print_table(["Study", "One run, s", "Separate runs, s", "Ratio"], ((*one, one[1] / one[2]) for one in times))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(sys.argv[1:] or list(STUDIES))
