"""Settings, the inputs that they name, and the plan of a run."""
