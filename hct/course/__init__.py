"""The multi-state model: a hazard for each event of the history, and every outcome by integration.

`states` says what a patient's state is, `paths` follows the training patients through them, `poisson` fits one hazard,
`fitting` fits them all, and `integration` turns them into probabilities. With measurements, `summaries` condenses
them, `landmarking` learns their effects, and `measured` moves the hazards by those.
"""
