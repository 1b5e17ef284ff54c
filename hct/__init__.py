"""Survival after a hematopoietic cell transplant: the statistics. `SurvivalEnsemble` is the way in."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hct.estimator import SurvivalEnsemble

__all__ = ["SurvivalEnsemble"]


def __getattr__(name: str) -> object:
    """Imported on first use, so that `hct-job --help` does not wait for scikit-learn."""
    if name != "SurvivalEnsemble":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hct.estimator import SurvivalEnsemble

    return SurvivalEnsemble
