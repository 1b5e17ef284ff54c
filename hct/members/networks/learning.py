"""From a network to a learner, which trains it on TensorFlow and predicts with NumPy."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from hct.arrays import Floats
from hct.members.encoding import CACHED_ROWS, Encoded
from hct.members.learner import Fitted, Learner, P, Predictor, Task, counted, pack_arrays, unpack_arrays
from hct.members.networks.network import NUMPY_OPS, Network
from hct.members.space import Space
from hct.members.targets import Loss


def network_learner(params: type[P], network: Network[P], cost: Callable[[P], float], space: Space) -> Learner[P]:
    def fit(params: P, task: Task) -> Fitted:
        from hct.members.networks import training

        weights, history = training.train(network, params, task)
        return Fitted(pack_arrays(weights), counted(len(history.loss), "epoch"), history)

    def load(params: P, loss: Loss, model: bytes, threads: int) -> Predictor:
        weights = unpack_arrays(model)
        # In single precision, a row's result would change in the seventh digit with the rows beside it.
        precise = {name: values.astype(np.float64) for name, values in weights.items()}

        def predict(encoded: Encoded) -> Floats:
            """The mean over heads; of probabilities, under the logistic loss."""
            blocks = (network.inputs(weights, block) for block in encoded.blocks(CACHED_ROWS))
            outputs = np.concatenate([network.forward(params, NUMPY_OPS, precise, block) for block in blocks])
            return np.asarray((expit(outputs) if loss == "logistic" else outputs).mean(axis=1))

        return predict

    return Learner(
        library="hct.members.networks.training",
        suffix=".npz",
        params=params,
        losses=("squared", "logistic", "cox"),
        fit=fit,
        load=load,
        cost=cost,
        space=space,
        sees_gpu=_sees_gpu,
        library_bytes=900_000_000,
    )


def _sees_gpu() -> bool:
    from hct.members.networks import training

    return training.sees_gpu()
