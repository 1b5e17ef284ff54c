"""What a bundle says of some patients, and the tables that show it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Texts
from hct.bundle.recipe import Recipe
from hct.cohort import Study
from hct.models import Forecast
from hct.screening.cautions import Screening


@dataclass(frozen=True)
class Answers:
    """What a bundle says of some patients.

    The arrays hold a number for every row, since a submission must rank them all. Only those of the `answered` rows
    may be shown as predictions.
    """

    recipe: Recipe
    ids: Texts
    screening: Screening
    forecast: Forecast

    @property
    def risks(self) -> Floats:
        return self.forecast.risks

    @property
    def probabilities(self) -> Floats:
        return self.forecast.probabilities

    @property
    def answered(self) -> Bools:
        return self.screening.answered

    @property
    def cautions(self) -> Texts:
        return self.screening.cautions

    @property
    def shown_probabilities(self) -> Floats:
        """NaN for the patients without an answer."""
        return np.where(self.answered[:, None, None], self.probabilities, np.nan)

    def risk(self, cause: int = 1) -> Floats:
        return self.risks[:, cause - 1]

    def outcomes(self) -> dict[str, Floats]:
        """With several outcomes, each one's probability as [patients, times]. NaN without an answer."""
        by_name = outcome_probabilities(self.recipe.study, self.forecast)
        return {name: np.where(self.answered[:, None], values, np.nan) for name, values in by_name.items()}

    def table(self) -> pd.DataFrame:
        """The columns of `predictions.parquet`, for answers at the study's horizons."""
        study = self.recipe.study
        table = prediction_table(study, self.ids, self.forecast, self.recipe.members_with_weight, self.answered)
        if study.entry:
            table["condition"] = study.condition
        return table.assign(caution=pd.Series(self.cautions, dtype="str"))

    def submission(self) -> pd.DataFrame:
        """The columns of `submission.csv`."""
        return pd.DataFrame({self.recipe.study.id_column: pd.Series(self.ids, dtype="str"), "prediction": self.risk()})


def outcome_probabilities(study: Study, forecast: Forecast) -> dict[str, Floats]:
    """[patients, times] for each of several outcomes, as a paper gives it: survival, or a cumulative incidence."""
    by_name = {}
    for outcome in study.outcomes:
        probabilities = forecast.outcomes[outcome.name].probabilities
        by_name[outcome.name] = probabilities[:, 0] if outcome.is_survival else probabilities[:, 1]
    return by_name


def prediction_table(
    study: Study, ids: Texts, forecast: Forecast, members: Collection[str], answered: Bools | bool = True
) -> pd.DataFrame:
    """The forecast is at the study's horizons. Those of its members that are named get a column."""
    columns = {"prediction": forecast.risks[:, 0]}
    columns |= {name: values for name, values in forecast.members.items() if name in members}
    for at, horizon in enumerate(study.horizons):
        columns |= dict(zip(study.probability_columns(horizon), forecast.probabilities[:, :, at].T, strict=False))
    for name, values in outcome_probabilities(study, forecast).items():
        columns |= {study.outcome_column(name, horizon): values[:, at] for at, horizon in enumerate(study.horizons)}
    shown = {name: np.where(answered, values, np.nan) for name, values in columns.items()}
    return pd.DataFrame({study.id_column: pd.Series(ids, dtype="str"), **shown})
