import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hct.members.averaging import MOST_IMPUTATIONS, Unknown, held_out_imputations, imputations
from hct.members.encoding import MOST_LEVELS, fit_encoder

NAN = np.nan


def frame(times=1, **columns):
    return pd.DataFrame(
        {name: pd.Categorical(v * times) if name == "label" else np.tile(v, times) * 1.0 for name, v in columns.items()}
    )


def test_an_unseen_label_counts_as_missing_and_an_unseen_number_as_the_nearest():
    encoder = fit_encoder(frame(5, label=["b", "b", "a", None], code=[1, 1, 2, NAN]))
    encoded = encoder.encode(frame(label=["a", "new", None, "b"], code=[2, 7, NAN, 1]))
    assert encoded.codes.tolist() == [[2, 2], [0, 2], [0, 0], [1, 1]]
    assert_array_equal(encoded.alphabetical()[:, 0], [0, NAN, NAN, 1])
    assert encoded.one_hot().sum(axis=1).tolist() == [2, 2, 2, 2]


def test_extremes_are_drawn_in_to_a_bound_that_is_no_patients_value():
    age = np.arange(30) + 0.25
    encoder = fit_encoder(frame(age=age))
    (column,) = encoder.numbers
    assert (column.low, column.high) == (2.75, 26.75)
    numbers = encoder.encode(frame(age=[14.75, 29.25, 1000])).numbers[:, 0]
    assert numbers * column.scale == pytest.approx([0, 12, 12])


def test_a_number_that_hardly_anyone_has_is_not_stored():
    assert "83" not in fit_encoder(frame(age=[83, 83, *[NAN] * 30])).model_dump_json()


def test_rare_codes_of_a_short_scale_are_kept():
    assert fit_encoder(frame(score=[0] * 20 + [1] * 9 + [6])).numbers[0].levels == (0, 1, 6)


def test_rare_labels_and_those_past_the_limit_count_as_missing():
    labels = [f"{k:03}" for k in range(MOST_LEVELS + 50)]
    codes = fit_encoder(frame(5, label=labels + labels[50:])).encode(frame(label=labels)).codes[:, 0]
    assert codes.tolist() == [0] * 50 + list(range(1, MOST_LEVELS + 1))
    (column,) = fit_encoder(frame(label=["a"] * 5 + ["rare"] * 4)).labels
    assert (column.levels, column.missing_code) == (("a",), 0)


def test_a_held_out_label_that_the_other_folds_lack_gets_the_average():
    train, held_out = frame(5, label=["a", "a", "a", "b"]), frame(label=["b", "new", None, "a"])
    encoder = fit_encoder(train)

    def predict(inputs):
        return 10.0 * inputs.codes[:, 0]

    plain = predict(encoder.encode(held_out))
    assert held_out_imputations(encoder, train, held_out).corrected(plain, predict).tolist() == [20, 12.5, 12.5, 10]
    assert held_out_imputations(encoder, train, train[:4]).corrected(plain, predict).tolist() == plain.tolist()


@pytest.mark.parametrize(("width", "tolerance"), [(1, 1e-12), (3, 1e-12), (8, 0.2)])
def test_imputations_give_the_weighted_mean_in_any_batches(width, tolerance, monkeypatch):
    monkeypatch.setattr("hct.members.averaging.BATCH_CELLS", 7 * width)
    features = frame(**{f"x{j}": [NAN, 5, NAN if j else 5] for j in range(width)})
    shares = np.array([0.5, 0.3, 0.2])
    unknown = [Unknown(name, cells.isna().to_numpy(), (0.0, 1.0, 2.0), shares) for name, cells in features.items()]
    totals, rows = np.zeros(3), 0
    for batch in imputations(features, unknown):
        np.add.at(totals, batch.patient, batch.weight * batch.features.sum(axis=1, skipna=False).to_numpy())
        rows += len(batch.patient)
    assert totals == pytest.approx([0.7 * width, 5 * width, 5 + 0.7 * (width - 1)], abs=tolerance)
    assert rows <= 1 + 2 * MOST_IMPUTATIONS
