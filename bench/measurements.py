"""A prognosis from repeated measurements, beside landmark Cox models of the last values and beside JMbayes2.

    python bench/measurements.py [STUDY ...]

Each study is run with default settings on its five published folds, with its competing event censored. Concordance is
that of the risk within the study's window after each landmark, averaged over the landmarks. The Cox models are
lifelines', and the better of two penalties counts.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import DATA, WORK, Measured, print_table, run
from lifelines import CoxPHFitter, KaplanMeierFitter

from hct.cohort import Outcomes
from hct.metrics import concordance

FOLDS = 5
PENALTIES = (0.01, 0.1)


@dataclass(frozen=True)
class Study:
    name: str
    unit: str
    landmarks: tuple[int, ...]
    window: int
    options: tuple[str, ...] = ()

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(DATA / "measurements" / self.name / f"{name}.csv.gz")

    @property
    def joint_model(self) -> pd.DataFrame | None:
        return self.table("jmbayes2") if (DATA / "measurements" / self.name / "jmbayes2.csv.gz").exists() else None


STUDIES = (
    Study("pbc2", "years", (2, 3, 4, 5), 5),
    Study("aids", "months", (2, 6, 12), 6),
    Study("prothro", "years", (1, 2, 3), 4),
    Study("renal", "years", (1, 3, 5), 5, ("--entry", "1")),
    Study("epileptic", "days", (180, 365), 730),
    Study("nafld", "years", (1, 3, 5), 5),
)


def trained(study: Study) -> Measured:
    patients, folder, joint_model = study.table("patients"), DATA / "measurements" / study.name, study.joint_model
    WORK.mkdir(parents=True, exist_ok=True)
    folds = WORK / f"{study.name}-folds.csv"
    patients[["id"]].assign(fold=np.arange(len(patients)) % FOLDS).to_csv(folds, index=False)
    windows = {study.window, *(() if joint_model is None else joint_model["horizon"])}
    horizons = sorted({day + window for day in study.landmarks for window in windows})
    options = {
        "--train": folder / "patients.csv.gz",
        "--measurements": folder / "measurements.csv.gz",
        "--fold-file": folds,
        "--id-column": "id",
        "--time-column": "time",
        "--event-column": "event",
        "--events": "1",
        "--censored": "0,2" if (patients["event"] == 2).any() else "0",
        "--time-unit": study.unit,
        "--features": ",".join(patients.columns.drop(["id", "time", "event"])),
        "--landmarks": ",".join(map(str, study.landmarks)),
        "--horizons": ",".join(map(str, horizons)),
    }
    return run(f"measurements-{study.name}", *(word for pair in options.items() for word in pair), *study.options)


def risks_of(measured: Measured, ids: pd.Series, day: int, window: int) -> np.ndarray:
    table = pd.read_parquet(measured.run / "landmarks.parquet").query(f"landmark == '{day}'")
    return 1 - table.set_index("id").loc[ids.astype(str), f"event_free_{day + window}"].to_numpy()


def within(patients: pd.DataFrame, end: float) -> Outcomes:
    return Outcomes(patients["time"].clip(upper=end), (patients["event"] == 1) & (patients["time"] <= end))


def at_risk(study: Study, day: int) -> pd.DataFrame:
    """Those who are followed for more than half a day longer."""
    days = {"years": 365.25, "months": 365.25 / 12, "days": 1}[study.unit]
    patients = study.table("patients").assign(fold=lambda table: np.arange(len(table)) % FOLDS)
    return patients[patients["time"] > day + 0.5 / days + 1e-9]


def landmark_cox(study: Study, day: int, penalty: float) -> np.ndarray:
    """Each value is carried forward, with a flag where there is none."""
    patients, measurements = at_risk(study, day), study.table("measurements").sort_values("time")
    last = measurements[measurements["time"] <= day].drop(columns="time").groupby("id").last().reindex(patients["id"])
    last = last.set_axis(patients.index)
    features = pd.get_dummies(patients.drop(columns=["id", "time", "event", "fold"]), drop_first=True)
    outcomes, risks = within(patients, day + study.window), np.zeros(len(patients))
    for fold in range(FOLDS):
        held = (patients["fold"] == fold).to_numpy()
        x = features.join(last).astype(float)
        x = x.fillna(x[~held].median()).join(last.isna().add_suffix("_absent").astype(float))
        x = x.loc[:, x[~held].std() > 0]
        training = x.assign(duration=outcomes.time, ended=outcomes.event)[~held]
        risks[held] = CoxPHFitter(penalizer=penalty).fit(training, "duration", "ended").predict_partial_hazard(x[held])
    return np.log(risks)


def brier(patients: pd.DataFrame, risks: np.ndarray, end: float) -> float:
    """Weighted by the inverse probability of censoring."""
    time, has_event = patients["time"].to_numpy(), (patients["event"] == 1).to_numpy()
    uncensored = KaplanMeierFitter().fit(time, ~has_event).survival_function_at_times
    has_come = has_event & (time <= end)
    weights = (has_come | (time > end)) / uncensored(np.where(has_come, time - 1e-9, end)).to_numpy()
    return float(np.mean(weights * (has_come - risks) ** 2))


def over_expected(patients: pd.DataFrame, risks: np.ndarray, end: float) -> str:
    """A ratio that is neither within 0.9 to 1.1 nor within noise of 1 is marked."""
    curve = KaplanMeierFitter().fit(patients["time"], patients["event"] == 1)
    ratio = (1 - curve.predict(end)) / risks.mean()
    high, low = 1 - curve.confidence_interval_.asof(end).to_numpy()
    return f"{ratio:.2f}" if 0.9 <= ratio <= 1.1 or low <= risks.mean() <= high else f"{ratio:.2f} (miss)"


def beside_cox(studies: list[Study]) -> Iterator[list[object]]:
    gains = []
    for study in studies:
        measured, ours, cox, ratios = trained(study), [], [], []
        for day in study.landmarks:
            patients, end = at_risk(study, day), day + study.window
            risks = risks_of(measured, patients["id"], day, study.window)
            ours.append(concordance(within(patients, end), risks))
            cox.append([concordance(within(patients, end), landmark_cox(study, day, one)) for one in PENALTIES])
            ratios.append(over_expected(patients, risks, end))
        best = np.mean(cox, axis=0).max()
        gains.append(np.mean(ours) - best)
        yield [study.name, np.mean(ours), best, gains[-1], ", ".join(ratios), f"{measured.seconds:.1f}"]
    yield ["Mean", "", "", np.mean(gains), "", ""]


def beside_joint_model(studies: list[Study]) -> Iterator[list[object]]:
    """Averaged over its landmarks and horizons."""
    for study in studies:
        if (theirs := study.joint_model) is None:
            continue
        figures = []
        for (day, window), own in theirs.groupby(["landmark", "horizon"]):
            patients = at_risk(study, day).merge(own, on="id")
            both = risks_of(trained(study), patients["id"], day, window), patients["risk"].to_numpy()
            concordances = [concordance(within(patients, day + window), risks) for risks in both]
            figures.append([*concordances, *(brier(patients, risks, day + window) for risks in both)])
        yield [study.name, *np.mean(figures, axis=0)]


def main() -> None:
    studies = [study for study in STUDIES if study.name in sys.argv[1:] or not sys.argv[1:]]
    header = ["Study", "Concordance", "Landmark Cox", "Gain", "Observed over expected", "Seconds"]
    print_table(header, beside_cox(studies))
    print_table(["Study", "Concordance", "JMbayes2", "Brier score", "JMbayes2"], beside_joint_model(studies))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # lifelines warns of every rare flag
    main()
