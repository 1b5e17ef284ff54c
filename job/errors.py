"""Exit codes, and failures of the machinery around the fits. A retry may help with those."""

FAILED = 1
BAD_INPUT = 2
HELD = 3


class StorageError(RuntimeError):
    """Storage is full, or stayed out of reach."""


class ClusterError(RuntimeError):
    """Ray could not provide actors, or kept losing them."""
