"""Storage, and the runs that are kept there."""
