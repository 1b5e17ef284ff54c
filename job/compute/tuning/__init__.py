"""Searching one member's parameters, in trials that are stored as they finish."""
