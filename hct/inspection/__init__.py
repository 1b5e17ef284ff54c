"""What the model and the cohort show: importance, effects, explanations and hazard ratios."""
