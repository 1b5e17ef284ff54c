"""Stored formats, with all that serves only to open a bundle of an earlier release."""
