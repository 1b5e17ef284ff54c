"""The checks before promotion."""
