"""One file for each command, which defines the click command of that name."""
