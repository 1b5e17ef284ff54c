"""What runs inside an actor."""

import os

from hct.members import Member
from hct.members.fitting import FitResult, FoldData, fit_member, gpu_usable, preload

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


class Trainer:
    """Trains one fit after another, and so loads each library once. Its thread count is fixed for life."""

    def __init__(self, threads: int, gpu: bool) -> None:
        self.gpu = gpu
        # Libraries read these when they load.
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        os.environ.update(TF_NUM_INTEROP_THREADS="1", TF_FORCE_GPU_ALLOW_GROWTH="true", TF_CPP_MIN_LOG_LEVEL="3")
        if not gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def fit(self, member: Member, data: FoldData, seed: int) -> FitResult:
        preload(member)
        on_gpu = self.gpu and (member.device == "gpu" or gpu_usable(member))
        return fit_member(member, data, seed, on_gpu)
