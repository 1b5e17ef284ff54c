"""TabM's forward pass against the authors' package.

The frozen outputs are those of tabm 0.0.3 with rtdl_num_embeddings 0.0.12, for `TabM.make(n_num_features=2,
cat_cardinalities=[3, 2], d_out=1, k=3, n_blocks=2, d_block=5, dropout=0, arch_type=...)` with
`PiecewiseLinearEmbeddings(EDGES, 4, activation=False, version="B")`, and each parameter set to `weight` of its name
here. Their `linear0` is slope and intercept, `linear` is bends, `affine` is r0, and their kernels are transposed.
"""

import zlib

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from hct.cohort import Outcomes
from hct.members.encoding import fit_encoder
from hct.members.learner import Task
from hct.members.learners import tabm
from hct.members.networks.network import NUMPY_OPS
from hct.members.targets import TARGETS
from hct.members.terms import piecewise_linear

EDGES = np.array([[-1, 0, 0.5, 2], [-2, -1, 1, 3]], dtype=np.float32)
NUMBERS = np.array([[-0.5, 2], [1, -1.5], [0.25, 0]], dtype=np.float32)
ONE_HOT = np.array([[1, 0, 0, 0, 1], [0, 0, 1, 1, 0], [0, 1, 0, 0, 1]], dtype=np.float32)
FULL = [[0.420167, -0.074866, -2.93504], [-0.334245, 0.013031, -3.034532], [-0.118454, -0.157526, -2.95749]]
MINI = [[-5.528831, -3.073202, -4.953077], [-0.666212, 2.492495, -1.06799], [-3.022819, 0.746307, -1.031642]]


def weight(name, size):
    return np.sin(zlib.crc32(name.encode()) % 100 + 1.7 * np.arange(np.prod(size))).reshape(size).astype(np.float32)


def params(mini):
    return tabm.Params(bins=3, embedding=4, heads=3, layers=(5, 5), mini=mini)


@pytest.mark.parametrize(("mini", "frozen"), [(False, FULL), (True, MINI)])
def test_the_forward_pass_is_the_authors_on_keras_and_on_numpy(mini, frozen):
    from hct.members.networks.training import ops

    weights = {name: weight(name, size) for name, size in tabm.weight_shapes(params(mini), 2, 5).items()}
    inputs = (NUMBERS, piecewise_linear(NUMBERS, EDGES), ONE_HOT)
    for library in (ops, NUMPY_OPS):
        assert np.asarray(tabm.forward(params(mini), library, weights, inputs)) == approx(np.array(frozen), abs=1e-5)


def test_only_the_first_scaling_starts_random_with_one_draw_per_feature():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"a": rng.random(30), "b": rng.random(30), "c": pd.Categorical(["x", "y"] * 15)})
    labels = TARGETS["event"].labels(Outcomes(np.arange(30), np.ones(30)))
    weights = tabm.start(params(mini=False), Task(fit_encoder(features).encode(features), labels, 0), rng)
    assert all((weights[name] == 1).all() for name in ("s0", "r1", "s1"))
    assert [len(np.unique(head[: 4 + 4 + 3])) for head in weights["r0"]] == [3, 3, 3]


def test_the_loss_is_the_mean_of_the_heads_losses():
    from hct.members.networks.training import mean_loss

    outputs, y, weights = np.array([[1, -1]], np.float32), np.zeros(1, np.float32), np.ones(1, np.float32)
    assert float(mean_loss("squared", outputs, y, weights)) == 1  # the loss of their mean is 0
