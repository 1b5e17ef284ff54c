"""What makes two runs the same run."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from pydantic import JsonValue

from hct.presets import Spec, make_spec
from job.config.settings import Analysis, Settings
from job.store.manifest import Manifest

_LEFT_TO_THE_PRESET = ("folds", "repeats", "combiner")


def identify(settings: Settings, spec: Spec, hashes: Mapping[str, str]) -> dict[str, JsonValue]:
    """All that bears on the results. A setting at its default is left out, so that adding one renames no run."""
    analysis = settings.model_dump(mode="json", include=set(Analysis.model_fields), exclude_defaults=True)
    return {"version": version("hct-job"), "data": dict(hashes), **analysis, **spec.model_dump(mode="json")}


def users_changes(manifest: Manifest, settings: Settings, hashes: Mapping[str, str]) -> list[str]:
    """What the user has changed since a complete run. What a release has changed, such as a preset, does not count."""
    stored: dict[str, Any] = dict(manifest.settings)
    # Format 1 stored the settings with the preset's filled in, so there it is not known which of them were given.
    is_filled_in = manifest.format_version == 1
    members = stored.pop("members")
    then = Settings.model_validate({key: value for key, value in stored.items() if key in Settings.model_fields})

    keys = (*Analysis.model_fields, "preset", "seed", "device")
    changed = [key for key in keys if getattr(then, key) != getattr(settings, key)]
    if not settings.demo and manifest.input_hashes != hashes:
        changed.append("data")
    spec = make_spec(settings)
    for key in _LEFT_TO_THE_PRESET:
        is_given = getattr(settings, key) is not None or (getattr(then, key) is not None and not is_filled_in)
        if is_given and getattr(spec, key) != manifest.identity[key]:
            changed.append(key)
    if not (_trained_as_asked(members, settings, spec) if is_filled_in else members == settings.members):
        changed.append("members")
    return changed


def _trained_as_asked(members: list[dict[str, Any]], settings: Settings, spec: Spec) -> bool:
    """Whether a format 1 run's members have every value that the configuration now gives them."""
    then = {member["name"]: member for member in members}
    now = {member.name: member.model_dump(mode="json") for member in spec.members}
    for name, table in settings.members.items():
        if (name in then) != (name in now):
            return False
        if name in now:
            keys, params = table.keys() - {"enabled", "params"}, table.get("params", {})
            if any(then[name][key] != now[name][key] for key in keys):
                return False
            if any(then[name]["params"].get(key) != now[name]["params"][key] for key in params):
                return False
    return True
