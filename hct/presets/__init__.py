"""Presets: named lists of members, each in a TOML file beside this one, and the spec that a user's options make."""

from hct.presets.spec import Spec, make_spec

__all__ = ["Spec", "make_spec"]
