"""From a preset and the user's changes to all that training needs to know."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from hct.cohort import Cohort
from hct.course.describing import feeding_cohorts
from hct.errors import InputError
from hct.members import Member
from hct.members.member import FEEDING
from hct.options import Method, MethodOptions
from hct.presets.sizes import REASONS, Size, size_of
from hct.record import Record, invalid, unknown

LEAST_EVENTS = 20  # a competing cause with fewer gets no members, and every patient has the cohort's hazard of it

Tables = Mapping[str, Mapping[str, Any]]  # members as a configuration file writes them, by name


class Spec(Record):
    """What to train, and how to combine it."""

    members: tuple[Member, ...]
    combiner: Method
    folds: int  # how many to draw, where none are given
    repeats: int
    seed: int
    refit: bool = False  # whether the bundle holds fits on all rows, in place of every fold's
    feeding: tuple[tuple[Member, ...], ...] = ()  # for the course model: the members of each of `feeding_cohorts`
    # The members that are trained on some sizes of cohort only. `for_cohort` applies this, and explains it in `choice`.
    sizes: dict[str, tuple[Size, ...]] = Field({}, exclude=True)
    choice: tuple[str, ...] = Field((), exclude=True)

    def for_cohort(self, cohort: Cohort) -> "Spec":
        """The spec to train this cohort with. With competing events, each cause gets members for its own events."""
        feeding = []
        if cohort.study.has_course:
            for number, other in enumerate(feeding_cohorts(cohort), 1):
                feeding.append(self._feeding_members(other, prefix=f"{FEEDING}{number}-"))
        return self._by_cause(cohort).model_copy(update={"feeding": tuple(feeding)})

    def _feeding_members(self, cohort: Cohort, prefix: str) -> tuple[Member, ...]:
        members = self._by_cause(cohort).members
        useful = [member for member in members if member.share] or members  # nobody is compared with their Cox baseline
        return tuple(member.model_copy(update={"name": prefix + member.name}) for member in useful)

    def _by_cause(self, cohort: Cohort) -> "Spec":
        causes = cohort.study.causes
        events = np.bincount(cohort.outcomes.cause, minlength=1 + cohort.study.cause_count)
        members = []
        choice = []
        used = set()
        for cause, suffix in enumerate(_suffixes(causes) or ("",), start=1):
            count = f"{events[cause]:,} events"
            if causes:
                count += f" of {causes[cause - 1]}"
            if cause > 1 and events[cause] < LEAST_EVENTS:
                choice.append(f"{count} are too few to learn from. Every patient gets the cohort's hazard of it.")
                continue
            size = size_of(events[cause])
            for member in self._suited_to(size):
                used.add(member.name)
                name = f"{member.name}_{suffix}" if causes else member.name
                members.append(member.model_copy(update={"name": name, "cause": cause}))
            if self.sizes:
                choice.append(f"{count} make {REASONS[size]}.")
        if unused := [member.name for member in self.members if member.name not in used]:
            choice.append(f"Left out: {', '.join(unused)}. To train one, name it under [members] in the configuration.")
        return self.model_copy(update={"members": tuple(members), "sizes": {}, "choice": tuple(choice)})

    def _suited_to(self, size: Size) -> tuple[Member, ...]:
        """All members, if the user has switched off each one that suits."""
        if self.combiner == "formula" and size == "small":
            size = "medium"  # the formula needs event and timing members
        suited = tuple(member for member in self.members if size in self.sizes.get(member.name, (size,)))
        return suited or self.members


def make_spec(options: MethodOptions) -> Spec:
    """The preset, with the options that were given in place of its own. A member that they name is always trained."""
    preset = _preset(options.preset)
    sizes = {name: table.pop("sizes") for name, table in preset["members"].items() if "sizes" in table}
    sizes = {name: suited for name, suited in sizes.items() if name not in options.members}
    members = _members(preset["members"], options)
    given = options.model_dump(include={"combiner", "folds", "repeats", "seed"}, exclude_none=True)
    return Spec.model_validate(preset | given | {"members": members, "sizes": sizes})


def _preset(name: str) -> dict[str, Any]:
    preset = tomllib.loads((files("hct.presets") / f"{name}.toml").read_text())
    return _overlay(_preset(preset.pop("extends")), preset) if "extends" in preset else preset


def _suffixes(causes: tuple[str, ...]) -> tuple[str, ...]:
    """A member's name also names files, so causes with other characters go by their numbers."""
    if all(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", cause) for cause in causes):
        return causes
    return tuple(f"cause{number}" for number in range(1, len(causes) + 1))


def _members(of_preset: Tables, options: MethodOptions) -> tuple[Member, ...]:
    for name, table in options.members.items():
        if name not in of_preset and "learner" not in table:
            raise InputError(
                f"Preset {options.preset} has no member {name!r}. Name one of {', '.join(of_preset)}, or give the "
                "new member a learner and a target."
            )
    tables = _overlay(of_preset, options.members)
    members = [_member(name, table) for name, table in tables.items() if _enabled(name, table)]
    if not members:
        raise InputError("Every member has enabled = false. Keep at least one.")
    return tuple(
        member.model_copy(update={"device": options.device}) if options.device and member.can_use_gpu else member
        for member in members
    )


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = [key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)]
    return {**under, **over, **{key: _overlay(under[key], over[key]) for key in both}}


def _enabled(name: str, table: Mapping[str, Any]) -> bool:
    enabled = table.get("enabled", True)
    if not isinstance(enabled, bool):
        raise InputError(f"members.{name}.enabled is {enabled!r}. Write true or false, without quotes.")
    return enabled


def _member(name: str, table: Mapping[str, Any]) -> Member:
    where = f"[members.{name}]"
    if name.startswith(FEEDING):
        raise InputError(f"{where} has a name that is kept for the course model's own members. Give it another.")
    known = {"enabled", *Member.model_fields} - {"name", "cause"}
    if others := sorted(table.keys() - known):
        raise unknown(others[0], where, known)
    try:
        member = Member.model_validate({key: table[key] for key in table if key != "enabled"} | {"name": name})
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise invalid(f"{key} in {where}" if key else where, problem) from error
    typed = member.spelled_out().params
    for key, value in member.params.items():
        if isinstance(value, bool) and not isinstance(typed[key], bool):
            raise InputError(f"params.{key} in {where} is {str(value).lower()}: should be a number.")
    # A number in quotes must give the same run as the number.
    params = {key: value if value == typed[key] else typed[key] for key, value in member.params.items()}
    return member.model_copy(update={"params": params})
