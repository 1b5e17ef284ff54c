"""Looking into a model and its data: importance, explanations, drift and leaks."""
