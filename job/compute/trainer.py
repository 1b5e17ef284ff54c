"""What runs inside an actor.

The driver sends this module along with each actor, and it imports nothing of the project until a fit begins. So a node
that has another version of the project, or none, can still say so.
"""

import hashlib
import importlib
import os
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hct.members import Member
    from hct.members.fitting import FitResult, FoldData

BOOSTERS = {"lightgbm", "xgboost", "catboost"}


class Trainer:
    """Trains one fit after another, and so loads each library once. Its thread count is fixed for life."""

    def __init__(self, threads: int, gpu: bool) -> None:
        self.gpu = gpu
        os.environ.update(library_variables(threads, gpu))

    def introduce(self) -> tuple[str, str, str]:
        errors = Path("/proc/self/fd/2").resolve()
        return self.node(), installed(), str(errors) if errors.is_file() else ""

    def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def fit(self, member: "Member", data: "FoldData", seed: int) -> "FitResult":
        from hct.members.fitting import fit_member

        load_library(member.library)
        return fit_member(member, data, seed, self.gpu)


def load_library(name: str) -> None:
    """Boosting libraries load scikit-learn if they can. That takes half a second, and no fit of theirs uses it."""
    hides_sklearn = name in BOOSTERS and "sklearn" not in sys.modules
    if hides_sklearn:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
    try:
        importlib.import_module(name)
    finally:
        if hides_sklearn:
            del sys.modules["sklearn"]


def library_variables(threads: int, gpu: bool) -> dict[str, str]:
    """The environment variables that the model libraries read when they load."""
    counts = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
    return {
        **dict.fromkeys(counts, str(threads)),
        "TF_NUM_INTEROP_THREADS": "1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        **({"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if gpu else {"CUDA_VISIBLE_DEVICES": ""}),
    }


def installed() -> str:
    """This node's version, with a digest of the code that trains: an image can be rebuilt under the same number."""
    with suppress(PackageNotFoundError):
        if (package := find_spec("hct")) and package.origin:
            source = b"".join(path.read_bytes() for path in sorted(Path(package.origin).parent.rglob("*.py")))
            return f"hct-job {version('hct-job')} (code {hashlib.sha256(source).hexdigest()[:8]})"
    return "no hct-job"
