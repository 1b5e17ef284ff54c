"""All that scoring new patients needs: the `recipe` that is stored, the `bundle` that runs it, and its `answers`."""

from hct.bundle.answers import Answers, outcome_probabilities, prediction_table
from hct.bundle.bundle import INDEX, RECIPE, Bundle, Index
from hct.bundle.recipe import recipe_of

__all__ = ["INDEX", "RECIPE", "Answers", "Bundle", "Index", "outcome_probabilities", "prediction_table", "recipe_of"]
