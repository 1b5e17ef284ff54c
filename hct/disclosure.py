"""The one rule for small counts, which could identify a patient."""

FEWEST_SHOWN = 11  # patients. What fewer have in common is not stored, logged or shown
