"""What a run found: predictions for its own patients, and every score."""

from hct.results.assembling import Results, gather_results
from hct.results.validation import OnDay, Validation, validate_externally

__all__ = ["OnDay", "Results", "Validation", "gather_results", "validate_externally"]
