"""What a run found: predictions for its own patients, and every score."""

from hct.results.assembling import Results, gather_results, validate_externally

__all__ = ["Results", "gather_results", "validate_externally"]
