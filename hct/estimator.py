"""The front door."""


class SurvivalEnsemble:
    pass
