"""The calculator: a stored run's model, behind a form in the browser."""
