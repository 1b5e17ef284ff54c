"""A model answers one call: these patients, as known on their days, give each outcome's probability at these times."""

from hct.models.protocol import Forecast, Head, Model

__all__ = ["Forecast", "Head", "Model"]
