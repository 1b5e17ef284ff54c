"""The event-free probabilities: on the competition table beside Cox's, and on synthetic patients beside the truth.

REFERENCE_DATA=DIR python bench/probabilities.py
"""

import numpy as np
from harness import competition, competition_peer, competition_run, outcomes_of, print_table, synthetic_run
from peers import TIMES

from hct.evaluation import Performance, integrated_brier
from hct.synthetic import TRUE_FEATURES, synthetic_table, true_event_free
from job import load_model


def observed_over_expected(performance: Performance) -> str:
    return next(f"{at.observed_over_expected.value:.3f}" for at in performance.horizons if at.horizon == 12)


def on_competition() -> None:
    done = competition_run("standard", "folds7")
    evaluation = done.scores.cross_validation
    parts = {"All": evaluation.overall} | {group.name: group for group in evaluation.groups}
    rows = [(name, part.concordance.value, observed_over_expected(part)) for name, part in parts.items()]
    print_table(("Group", "Concordance", "12-month observed over expected"), rows)
    ours = evaluation.overall.integrated_brier.value
    cox = integrated_brier(outcomes_of(competition()), TIMES, competition_peer("cox").oof.to_numpy()[:, :-1])
    print(f"\nIntegrated Brier score, months 3 to 24: {ours:.4f} against Cox's {cox:.4f} ({ours / cox - 1:+.1%}).")
    final = done.manifest.timing.final
    print(
        f"The final stage, which holds calibration, evaluation and report, adds {final / (done.seconds - final):.1%}."
    )


def on_synthetic(rows: int) -> tuple[object, ...]:
    done, new = synthetic_run(rows), synthetic_table(2000, seed=3)
    error = np.abs(load_model(done.run).curves(new, TIMES).to_numpy() - true_event_free(new, TIMES)).mean()
    leading = {one.feature for one in done.scores.importances[: len(TRUE_FEATURES)]}
    return f"{rows:,}", float(error), f"{len(leading & set(TRUE_FEATURES))} of {len(TRUE_FEATURES)}"


if __name__ == "__main__":
    on_competition()
    header = ("Synthetic rows", "Mean error of the curves", "True features that lead the importances")
    print_table(header, map(on_synthetic, (288, 2_880, 28_800)))
