"""What makes two runs the same run."""

from collections.abc import Mapping
from importlib.metadata import version

from pydantic import JsonValue

from hct.formats.runs import given_settings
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
    spec = make_spec(settings)
    stored = given_settings(manifest.settings, manifest.format_version, settings.members, spec)
    members = stored.pop("members")
    then = Settings.model_validate({key: value for key, value in stored.items() if key in Settings.model_fields})

    keys = (*Analysis.model_fields, "preset", "seed", "device")
    changed = [key for key in keys if getattr(then, key) != getattr(settings, key)]
    if not settings.demo and manifest.input_hashes != hashes:
        changed.append("data")
    for key in _LEFT_TO_THE_PRESET:
        is_given = getattr(settings, key) is not None or getattr(then, key) is not None
        if is_given and getattr(spec, key) != manifest.identity[key]:
            changed.append(key)
    if members != settings.members:
        changed.append("members")
    return changed
