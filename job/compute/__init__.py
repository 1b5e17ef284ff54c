"""Ray: the cluster, its actors, scheduling, submitting and tuning."""
