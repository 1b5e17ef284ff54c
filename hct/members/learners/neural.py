"""What the network learners share, without loading TensorFlow."""

from collections.abc import Callable

from pydantic import Field, PositiveFloat, PositiveInt

from hct.members.learners.base import Fitted, Learner, P, Predictor, Task
from hct.members.targets import Loss
from hct.record import Record

WIDTH_STEP = 32  # folds differ by a few rare levels; a rounded-up width lets them share a traced graph


class ScheduleParams(Record):
    epochs: PositiveInt = 8
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 0.003
    weight_decay: float = Field(0.3, ge=0)
    adapt: bool = True  # `epochs` is the most; the training rows decide how many are run


def network_learner(
    params: type[P],
    fit: Callable[[P, Task], Fitted],
    load: Callable[[P, Loss, bytes, int], Predictor],
    cost: Callable[[P], float],
) -> Learner[P]:
    """The training loop, and not the architecture, decides the library, the saved format, the losses and the GPU."""
    return Learner(
        library="hct.members.networks.training",
        suffix=".npz",
        params=params,
        losses=("squared", "logistic", "cox"),
        fit=fit,
        load=load,
        cost=cost,
        sees_gpu=_sees_gpu,
        library_bytes=900_000_000,
    )


def _sees_gpu() -> bool:
    from hct.members.networks import training

    return training.sees_gpu()
