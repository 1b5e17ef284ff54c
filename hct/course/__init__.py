"""The multi-state model: a hazard for each event of the history, and every outcome by integration.

`states` says what a patient's state is, `describing` finds the states of a cohort, and `paths` follows its patients
through them. `poisson` fits one hazard, `fitting` fits them all, and `hazards` stores them. `integration` turns them
into probabilities: from what is `known` on a day, it carries the `occupation` of each state forward in time. With
measurements, `summaries` condenses them, `landmarking` learns their effects, and `measured` moves the hazards by those.
"""
