"""Hazard ratios from a multivariable, unpenalized Cox model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HazardRatio:
    """One category against the feature's reference category, or one step of a quantity."""

    level: str  # in words: "Myeloablative", "Missing" or "per 10 years"
    patients: int  # in the category; for a quantity, with a value
    events: int  # of this cause, among them
    reference: bool = False
    hazard_ratio: float | None = None  # 1 for the reference, and None where it cannot be estimated
    low: float | None = None  # of the 95% interval
    high: float | None = None
    p: float | None = None
    note: str = ""  # why it cannot be estimated


@dataclass(frozen=True)
class FeatureRatios:
    """One feature's rows of the table. The reference category comes first."""

    feature: str  # the column's name
    ratios: tuple[HazardRatio, ...]
    p: float | None = None  # that all its hazard ratios are 1
    proportional_p: float | None = None  # that they are constant over time; a small value says that they are not


@dataclass(frozen=True)
class HazardRatios:
    """One cause's table. The other causes count as censoring, so these are cause-specific hazard ratios."""

    patients: int
    events: int
    features: tuple[FeatureRatios, ...]  # in the study's order
    proportional_p: float | None  # the test of proportional hazards for the whole model
    left_out: tuple[str, ...] = ()  # the least important features, where the events or the cost do not allow all
    clusters: int | None = None  # how many, where the intervals allow for clustering
