"""One level for all of a member's fits, where folds keep centres or other clusters apart.

A fit that lacks a large centre of high risk predicts low for everybody, and it is the one that predicts that centre's
patients. Out of fold, a low prediction then seems to mean a high risk. A calibration would learn that, and apply it to
the stored fits, of which it is not true. So each fit's predictions are moved until, on the same patients, they
have the stored fits' mean and spread. Differences in case mix stay, and the calibration sets the level of the risk.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from hct.arrays import Floats
from hct.cohort import Cohort
from hct.members.fitting import Fit, FitKey, FitResult, FoldData
from hct.members.member import Member

PATIENTS = 2_000  # on whom the fits are compared
_NEAREST_TO_CERTAIN = 1e-6
_NO_SPREAD = 1e-6


def on_one_level(
    cohort: Cohort, fits: Sequence[Fit], data: Sequence[FoldData], results: Mapping[FitKey, FitResult]
) -> Mapping[FitKey, FitResult]:
    """The same models, with their held-out predictions moved. Folds that were drawn at random need nothing."""
    if cohort.study.cluster_column is None:
        return results
    sample = cohort.patients.take(np.random.default_rng(0).permutation(len(cohort))[:PATIENTS])
    encoded = {fold: data[fold].encoder.encode(sample.columns) for fold in {fit.key.fold for fit in fits}}
    moved = dict(results)
    for member in {fit.member.name: fit.member for fit in fits}.values():
        on_sample = {}
        for key in (fit.key for fit in fits if fit.member.name == member.name):
            predict = member.load(results[key].model, member.threads)
            on_sample[key] = _unbounded(member, predict(encoded[key.fold]))
        # A refit on all patients holds nobody out. Where there is one, it alone is stored.
        stored = [key for key in on_sample if not len(results[key].held_out)] or list(on_sample)
        wanted = np.mean([on_sample[key] for key in stored], axis=0)
        for key, of_fit in on_sample.items():
            held_out = _moved(member, results[key].held_out, of_fit, wanted)
            probes = _moved(member, results[key].probes, of_fit, wanted)
            moved[key] = replace(results[key], held_out=held_out, probes=probes)
    return moved


def _unbounded(member: Member, predictions: Floats) -> Floats:
    """Event and timing members predict between 0 and 1."""
    if member.role == "direct":
        return predictions
    return np.asarray(logit(predictions.clip(_NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN)))


def _moved(member: Member, predictions: Floats, of_fit: Floats, wanted: Floats) -> Floats:
    """By the line that gives a fit's predictions for the sample the mean and the spread of the `wanted` ones."""
    stretch = wanted.std() / of_fit.std() if of_fit.std() > _NO_SPREAD else 1.0
    moved = wanted.mean() + stretch * (_unbounded(member, predictions) - of_fit.mean())
    return np.asarray(moved if member.role == "direct" else expit(moved))
