"""The prognosis at a landmark, validated beside the day-0 model and a landmark Cox model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.bundle import Bundle, prediction_table
from hct.cohort import Cohort, Horizon, Patients
from hct.cohort.horizons import follow_up_limit
from hct.disclosure import FEWEST_SHOWN
from hct.evaluation import Estimate, Evaluation, GroupPerformance, evaluation_times
from hct.evaluation.comparing import brier_gain, concordance_gain
from hct.results.scores import LandmarkScores, Rival
from hct.results.validation import evaluate_cause, ranking, with_public_names
from hct.screening.cautions import Screening
from hct.screening.histories import history_findings
from hct.stages import Forecast
from hct.tracks import Trained

HISTORIES = 5  # the commonest, that are shown
NO_EVENT, OTHERS = "No event so far", "Other or unknown"

# From some of a cohort's rows, those patients on the day, and times, to a model's numbers.
Model = Callable[[Ints, Patients, Floats], Forecast]


@dataclass(frozen=True)
class AtLandmark:
    """It holds patients' rows, and is never stored."""

    landmark: Horizon
    cohort: Cohort  # the patients at risk, with their history so far as the subgroup `history`
    rows: Ints  # their places in the whole cohort
    horizons: tuple[float, ...]  # those after the landmark that follow-up supports
    updated: Forecast  # at those horizons
    scores: tuple[LandmarkScores, ...]  # by cause


def cross_validate_landmarks(trained: Sequence[Trained]) -> tuple[AtLandmark, ...]:
    """`trained` are the tracks in their planned order."""
    return tuple(
        _cross_validate(trained, landmark, cox)
        for landmark, cox in zip(trained[0].track.rows.study.landmarks, trained[2:], strict=True)
    )


def _cross_validate(trained: Sequence[Trained], day: Horizon, cox: Trained) -> AtLandmark:
    day_0, folds = trained[0].cross_fitted, trained[0].track.folds

    def cross_fitted(track: Trained) -> Model:
        def forecast(rows: Ints, patients: Patients, times: Floats) -> Forecast:
            held = [np.flatnonzero(folds[rows] == fold) for fold in np.unique(folds[rows])]
            parts = [track.without(folds[rows[own[0]]]).forecast(patients.take(own), times) for own in held]
            order = np.argsort(np.concatenate(held))
            names = set.intersection(*(set(part.members) for part in parts))
            members = {name: np.concatenate([part.members[name] for part in parts])[order] for name in sorted(names)}
            risks, probabilities = ([getattr(part, name) for part in parts] for name in ("risks", "probabilities"))
            return Forecast(members, np.concatenate(risks)[order], np.concatenate(probabilities)[order])

        return forecast

    def from_day_0(rows: Ints, patients: Patients, times: Floats) -> Forecast:
        risks = np.column_stack([day_0.risk(cause + 1) for cause in range(len(day_0.final.causes))])
        return Forecast({}, risks[rows], day_0.probabilities(times)[rows])

    return _validate(day_0.oof.cohort, day, cross_fitted(trained[1]), from_day_0, cross_fitted(cox))


def validate_landmark(bundle: Bundle, cohort: Cohort, day: Horizon) -> AtLandmark | None:
    """On patients whom the model never saw. None if it can speak for nobody on that day, or no event follows."""
    is_usable = bundle.screen(cohort.patients.on(day.time)).answered & cohort.is_at_risk(day.time)
    if not (cohort.outcomes.cause[is_usable] == 1).any():
        return None

    def stored(stage: int) -> Model:
        return lambda rows, patients, times: bundle.forecast(
            patients if stage else replace(patients, day=None), times, stage
        )

    own = [
        place
        for place, landmark in enumerate(bundle.study.landmarks)
        if bundle.study.clock.is_same(landmark.time, day.time)
    ]
    return _validate(cohort.take(is_usable), day, stored(1), stored(0), stored(2 + own[0]) if own else None)


def landmark_table(found: Sequence[AtLandmark], trained: Sequence[Trained]) -> pd.DataFrame:
    """The contents of `landmarks.parquet`. A horizon that has passed is known to be free of the outcome."""
    tables, course = [], trained[1].track.course
    assert course is not None
    for one in found:
        study, patients = one.cohort.study, one.cohort.patients.on(one.landmark.time)
        probabilities = np.zeros((len(one.rows), 1 + study.cause_count, len(study.horizons)))
        probabilities[:, 0] = 1
        probabilities[:, :, len(study.horizons) - len(one.horizons) :] = one.updated.probabilities
        table = prediction_table(study, patients.ids, one.updated.risks[:, 0], one.updated.members, probabilities)
        table.insert(1, "landmark", pd.Series([one.landmark.name] * len(table), dtype="str"))
        table.insert(2, "fold", trained[0].track.folds[one.rows])
        doubts = tuple(finding for finding in history_findings(study, course, patients) if not finding.refuses)
        tables.append(table.assign(caution=pd.Series(Screening(patients.features, (), doubts).cautions, dtype="str")))
    return pd.concat(tables, ignore_index=True)


def _validate(whole: Cohort, day: Horizon, updated: Model, day_0: Model, cox: Model | None) -> AtLandmark:
    rows = np.flatnonzero(whole.is_at_risk(day.time))
    cohort = with_public_names(whole.take(rows))
    study, patients = cohort.study, cohort.patients.on(day.time)
    horizons = tuple(time for time in study.horizon_times if day.time < time < follow_up_limit(cohort.outcomes))
    times = evaluation_times(cohort.outcomes, horizons)
    own, rivals = updated(rows, patients, times), [_given_reached(day_0(rows, patients, np.append(day.time, times)))]
    rivals += [cox(rows, patients, times)] if cox else []

    statuses = [
        (one, patients.history.events[one.name].status(day.time, study.clock)) for one in study.intermediate_events
    ]
    had = {one.name: np.where(status == 1, "yes", "no").astype(object) for one, status in statuses}
    histories = _histories({one.words: status for one, status in statuses})
    plain, scores = replace(cohort, subgroups={}), []
    cohort = replace(cohort, subgroups={"history": histories})
    for cause in range(1, study.cause_count + 1):

        def evaluated(cohort: Cohort, forecast: Forecast, cause: int = cause) -> Evaluation:
            return evaluate_cause(cohort, horizons, forecast.risks, forecast.probabilities, cause)

        found = evaluated(replace(cohort, subgroups={"": histories, **had}), own)
        compared = [
            Rival(
                evaluation=evaluated(plain, rival),
                **_gains(cohort, cause, times, own, rival),
            )
            for rival in rivals
        ]
        shown: list[GroupPerformance] = [one for one in found.subgroups[""] if one.name != OTHERS]
        scores.append(
            LandmarkScores(
                landmark=day,
                updated=found.model_copy(update={"subgroups": {}}),
                day_0=compared[0],
                cox=compared[1] if cox else None,
                histories=tuple(sorted(shown, key=lambda one: -one.patients)),
                after_event={name: one for name in had for one in found.subgroups[name] if one.name == "yes"},
            )
        )
    at_horizons = replace(own, probabilities=own.probabilities[:, :, np.searchsorted(times, horizons)])
    return AtLandmark(day, cohort, rows, horizons, at_horizons, tuple(scores))


def _gains(cohort: Cohort, cause: int, times: Floats, own: Forecast, rival: Forecast) -> dict[str, Estimate | None]:
    risks, curves = (
        [ranking(one.risks, one.probabilities, cause) for one in (own, rival)],
        [one.probabilities for one in (own, rival)],
    )
    outcomes, clusters = cohort.outcomes, cohort.clusters
    return {
        "concordance_gain": concordance_gain(outcomes.subdistribution(cause), risks[0], risks[1], clusters),
        "brier_gain": brier_gain(outcomes, cause, times, curves[0][:, cause], curves[1][:, cause], clusters),
    }


def _given_reached(forecast: Forecast) -> Forecast:
    """From curves whose first time is the day, to those of patients who are free of the outcome on it."""
    then, later = forecast.probabilities[:, :, :1], forecast.probabilities[:, :, 1:]
    incidences = ((later[:, 1:] - then[:, 1:]) / then[:, :1].clip(min=1e-12)).clip(0, 1)
    return replace(
        forecast, probabilities=np.concatenate([1 - incidences.sum(axis=1, keepdims=True), incidences], axis=1)
    )


def _histories(statuses: dict[str, Floats]) -> Texts:
    """Each patient's events so far in words, if that set is common. One that most have had is named by its lack."""
    words = np.full(len(next(iter(statuses.values()))), "", dtype=object)
    for name, status in statuses.items():
        is_usual = (status == 1).mean() > 0.75
        words[status == 1 - is_usual] += f", {'no ' * bool(is_usual)}{name}"
    usual = ", ".join(name for name, status in statuses.items() if (status == 1).mean() > 0.75)
    words[np.isnan(list(statuses.values())).any(axis=0)] = None
    counts = pd.Series(words).value_counts()
    names = {
        str(text): str(text)[2].upper() + str(text)[3:] if text else f"Only {usual}" if usual else NO_EVENT
        for text in counts[counts >= FEWEST_SHOWN].index[:HISTORIES]
    }
    return np.array([names.get(text, OTHERS) for text in words], dtype=object)
