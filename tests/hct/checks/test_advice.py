"""Each refusal of a training table names its cause, and its first advice leads to the true outcomes.

A command has the columns' names in braces, so that it can be given with every column renamed too.
"""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.errors import InputError
from job.cli.commands.check import check
from tests.hct.checks.patients import FEATURES, MONTH, checked, incidence, patients, survival
from tests.studies import same_outcomes

T = patients()
RNG = np.random.default_rng(1)
SOME = RNG.random(len(T)) < 0.3
START = pd.Timestamp("2010-01-01") + pd.to_timedelta(T.index * 2, "D")
SURVIVAL, RELAPSE, GVHD = survival(T), incidence(T), incidence(T, "gvhd_time", "gvhd")

DAYS = "--time-unit days "
PLAIN = DAYS + "--time-column {os_time} --event-column {dead} "
DEATH = DAYS + "--history death={os_time}:{dead} "
EVENTS = DEATH + "--history relapse={rel_time}:{relapse} --history agvhd={gvhd_time}:{gvhd} "
DATES = "--start-column {tx} --history death={last_seen}:{dead} "
DEATH_COLUMNS = {"TIME:FLAG": "{os_time}:{dead}"}

SWITCHES = {name for option in check.params if option.is_flag for name in option.opts}
REPEATABLE = {"--history", "--where", "--missing"}
COLUMN_OPTIONS = {"--time-column", "--event-column", "--competing-column", "--events", "--censored"}


@dataclass(frozen=True)
class Fault:
    table: pd.DataFrame
    command: str
    refusal: str  # a pattern
    truth: Outcomes
    known: dict[str, str] = field(default_factory=dict)  # what the user puts for a placeholder, or after a bare option
    repaired: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # if the advice is to change the table
    dropped: str = ""  # if the advice is to leave something out of the command


def only(*columns, **changed):
    return T[[*FEATURES, *columns]].assign(**changed)


def date(days, spelling="%Y-%m-%d"):
    return pd.Series((START + pd.to_timedelta(np.asarray(days, dtype=float), "D")).strftime(spelling))


def dated(**changed):
    return only("dead", tx=date(0 * T.os_time), last_seen=date(T.os_time), **changed)


def whole_years(days):
    return 365 * np.ceil(days / 365)


def restoring(**columns):
    return lambda table: table.assign(**columns)


def undated():
    relapse, death = date(T.rel_time).where(T.relapse == 1), date(T.os_time).where(T.dead == 1)
    lone = DATES + "--history relapse={relapse_date} --outcome relapse"
    yield (
        "a death at an unknown date",
        Fault(
            dated(death_date=death.mask(SOME & (T.dead == 1), "unknown")).drop(columns="dead"),
            "--start-column {tx} --end-column {last_seen} --history death={death_date} --outcome death",
            "'{death_date}': .* could mean never.* Otherwise fill in the times",
            SURVIVAL,
            repaired=restoring(death_date=death),
        ),
    )
    yield (
        "a relapse at an unknown date",
        Fault(
            dated(relapse_date=relapse.mask(SOME & (T.relapse == 1), "unknown")),
            lone,
            "'{relapse_date}': .* could mean never.* Otherwise fill in the times",
            RELAPSE,
            repaired=restoring(relapse_date=relapse),
        ),
    )
    yield (
        "a flagged relapse without a date",
        Fault(
            dated(relapse=T.relapse, relapse_date=relapse.mask(SOME)),
            DATES + "--history relapse={relapse_date}:{relapse} --outcome relapse",
            "'{relapse_date}': .* have no time for it.* Fill in their times",
            RELAPSE,
            repaired=restoring(relapse_date=relapse),
        ),
    )
    yield (
        "never as N/A",
        Fault(
            dated(relapse_date=relapse.fillna("N/A")),
            lone,
            "'{relapse_date}': .* could mean never",
            RELAPSE,
            {"CODE": "N/A"},
        ),
    )
    yield (
        "never as 0",
        Fault(
            only("os_time", "dead", rel_time=T.rel_time * T.relapse),
            DEATH + "--history relapse={rel_time} --outcome relapse",
            "'{rel_time}': .* could mean never",
            RELAPSE,
            {"CODE": "0"},
        ),
    )
    for code in (99_999, -1):
        table = only("os_time", "dead", rel_time=T.rel_time.where(T.relapse == 1, code))
        command = DEATH + "--history relapse={rel_time} --outcome relapse"
        yield f"never as {code}", Fault(table, command, "'{rel_time}': .* means never", RELAPSE)
    yield (
        "never as the last contact",
        Fault(
            only("os_time", "dead", "rel_time"),
            DEATH + "--history relapse={rel_time} --outcome relapse",
            "'{rel_time}': .* Leave its time blank",
            RELAPSE,
            repaired=restoring(rel_time=T.rel_time.where(T.relapse == 1)),
        ),
    )
    yield (
        "never as 0 beside a flag",
        Fault(T.assign(rel_time=T.rel_time * T.relapse), EVENTS + "--outcome relapse", "'{rel_time}': .* 0", RELAPSE),
    )
    yield (
        "the last contact as an event's time",
        Fault(
            T.assign(rel_time=T.os_time),
            EVENTS + "--outcome relapse",
            "'{rel_time}': .*'{relapse}'",
            RELAPSE,
            repaired=restoring(rel_time=T.rel_time),
        ),
    )
    yield (
        "a composite as an event's flag",
        Fault(
            T.assign(relapse=T.relapse | T.dead),
            EVENTS + "--outcome relapse",
            "'{relapse}': .* include death",
            Outcomes(T.rel_time, T.relapse | T.dead),
        ),
    )
    yield (
        "never as a blank flag",
        Fault(
            T.assign(relapse=T.relapse.where(T.relapse == 1)),
            EVENTS + "--outcome death --landmarks 100d",
            "'{relapse}': nobody is known to be free.* their flag is 0",
            SURVIVAL,
            repaired=restoring(relapse=T.relapse),
        ),
    )
    is_mild = SOME & (T.gvhd == 0) & (T.os_time > 40)
    yield (
        "a mild grade with a date",
        Fault(
            dated(
                grade=np.where(T.gvhd == 1, 2 + T.index % 3, is_mild), onset=date(T.gvhd_time.where(T.gvhd == 1, 30))
            ).assign(onset=lambda table: table.onset.where(table.grade > 0)),
            DATES + "--history agvhd24={onset}:{grade}=2,3,4/0,1 --outcome agvhd24",
            "'{onset}': ",
            GVHD,
        ),
    )
    first = np.minimum(T.gvhd_time, T.rel_time)
    yield (
        "GVHD that is looked for to day 100",
        Fault(
            T.assign(gvhd_time=T.gvhd_time.clip(upper=100)),
            EVENTS + "--outcome agvhd+relapse+death",
            "'{gvhd_time}': .* would count as censored",
            Outcomes(first, T.gvhd | T.relapse | T.dead),
        ),
    )
    yield (
        "the dead without a time",
        Fault(
            only("dead", os_time=T.os_time.mask(SOME & (T.dead == 1))),
            PLAIN,
            "'{os_time}': .* have no time for it",
            SURVIVAL,
            repaired=restoring(os_time=T.os_time),
        ),
    )
    for share, rows, problem in (("some", SOME, "without an event have no time"), ("all", True, "nobody is censored")):
        yield (
            f"{share} of the living without a time",
            Fault(
                only("dead", os_time=T.os_time.mask(rows & (T.dead == 0))),
                PLAIN,
                f"'{{os_time}}': .*{problem}.* Give everyone without an event their last follow-up",
                SURVIVAL,
                repaired=restoring(os_time=T.os_time),
            ),
        )


def misread_outcomes():
    for name, flags in (("1", 1 - T.dead), ("yes", T.dead.map({0: "yes", 1: "no"}))):
        inverted = only("os_time", censorship=flags)
        yield (
            f"{name} for censoring",
            Fault(
                inverted,
                DAYS + "--time-column {os_time} --event-column {censorship}",
                "'{censorship}': .* other way",
                SURVIVAL,
            ),
        )
    yield (
        "0 for dead, with dates",
        Fault(
            dated(vital_status=1 - T.dead).drop(columns="dead"),
            "--start-column {tx} --end-column {last_seen} --event-column {vital_status}",
            "'{vital_status}': .* other way",
            SURVIVAL,
        ),
    )
    yield (
        "an inverted flag in the history",
        Fault(T.assign(relapse=1 - T.relapse), EVENTS + "--outcome relapse", "'{relapse}': .* other way", RELAPSE),
    )
    yield (
        "death with the time of relapse",
        Fault(
            only("os_time", "dead", "rel_time"),
            DAYS + "--time-column {rel_time} --event-column {dead}",
            "'{dead}': .* go on in '{os_time}'",
            SURVIVAL,
        ),
    )
    yield (
        "relapse with the time of death",
        Fault(
            T,
            DEATH + "--history relapse={os_time}:{relapse} --outcome relapse+death",
            "'{os_time}': .*'{relapse}'",
            Outcomes(T.rel_time, T.relapse | T.dead),
            {"TIME": "{rel_time}"},
        ),
    )
    yield (
        "relapse with the time of death, which competes",
        Fault(
            T,
            DEATH + "--history relapse={os_time}:{relapse} --outcome relapse",
            "'{os_time}': .*'{relapse}'",
            RELAPSE,
            {"TIME": "{rel_time}"},
        ),
    )
    yield (
        "a coded status with the time of death",
        Fault(
            only("os_time", "rel_time", status=RELAPSE.cause),
            DAYS + "--time-column {os_time} --event-column {status} --events 1=relapse,2=nrm",
            "'{status}': '{os_time}'",
            RELAPSE,
        ),
    )
    for name, table, command, column, truth in (
        ("the living as unknown", only("os_time", dead=T.dead.mask(SOME & (T.dead == 0))), PLAIN, "dead", SURVIVAL),
        ("the dead as unknown", T.assign(relapse=T.relapse.mask(T.dead > T.relapse)), "", "relapse", RELAPSE),
        ("follow-up in another unit", T.assign(os_time=T.os_time / MONTH), "", "os_time", RELAPSE),
        ("an event in another unit", T.assign(rel_time=T.rel_time / MONTH), "", "rel_time", RELAPSE),
    ):
        command = command or EVENTS + "--outcome relapse"
        yield name, Fault(table, command, f"'{{{column}}}': ", truth, repaired=restoring(**{column: T[column]}))
    other = (GVHD.cause == 2).astype(int)
    yield (
        "a flag whose time the table lacks",
        Fault(
            only("os_time", "dead", "gvhd", other=other, gvhd_time=T.os_time),
            DAYS + "--time-column {gvhd_time} --event-column {gvhd} --competing-column {other}",
            "'{gvhd}': '{gvhd_time}' is the time of another event.* Give the flag's own time",
            GVHD,
            repaired=restoring(gvhd_time=T.gvhd_time),
        ),
    )
    relapse = DAYS + "--time-column {rel_time} --event-column {relapse} "
    yield "relapse without what competes", Fault(T, relapse, "'{relapse}': .* overstate", RELAPSE, DEATH_COLUMNS)
    yield (
        "any death as the competing event",
        Fault(T, relapse + "--competing-column {dead}", "'{relapse}': it is flagged together", RELAPSE, DEATH_COLUMNS),
    )
    alone = T[(T.relapse == 1) | (T.dead == 0)]
    yield (
        "a cause that nobody has",
        Fault(
            alone,
            EVENTS + "--outcome relapse",
            "no patient has the cause 'death'",
            Outcomes(alone.rel_time, alone.relapse),
        ),
    )
    for name, flags, problem in (("no events", 0, "no events among"), ("no flags", np.nan, "no patient has both")):
        yield name, Fault(only("os_time", dead=flags), PLAIN, problem, SURVIVAL, repaired=restoring(dead=T.dead))
    for unit, factor, problem in (("larger", 1 / MONTH, "another unit"), ("smaller", MONTH, "comes after")):
        yield (
            f"an event in a {unit} unit",
            Fault(
                T.assign(rel_time=(T.rel_time * factor).round(2)),
                EVENTS + "--outcome relapse",
                f"'{{rel_time}}': .*{problem}",
                RELAPSE,
                repaired=restoring(rel_time=T.rel_time),
            ),
        )
    both = EVENTS + "--outcome death --landmarks 1y"
    yield (
        "follow-up in another unit than every event",
        Fault(
            T.assign(os_time=T.os_time * 12),
            both,
            "'{os_time}': it is in another unit than the events.* all times in days",
            SURVIVAL,
            repaired=restoring(os_time=T.os_time),
        ),
    )
    yield (
        "a course in whole years",
        Fault(
            only("dead", "relapse", os_time=whole_years(T.os_time), rel_time=whole_years(T.rel_time)),
            DEATH + "--history relapse={rel_time}:{relapse} --outcome death --landmarks 2y",
            "'{os_time}': its times are rounded.* finer times",
            SURVIVAL,
            repaired=restoring(os_time=T.os_time, rel_time=T.rel_time),
        ),
    )


def cut_short():
    """Follow-up that ends too soon for some patients."""
    relapse = DEATH + "--history relapse={rel_time}:{relapse} "
    is_free = T.relapse == 0
    for name, time in (
        ("the last visit before death", (T.os_time - 30).clip(lower=1).where(is_free & SOME, T.rel_time)),
        ("a visit long before death", (T.os_time - 200).clip(lower=1).where(is_free & (T.index % 5 < 2), T.rel_time)),
    ):
        problem = "'{rel_time}': .* would count as censored"
        yield name, Fault(T.assign(rel_time=time), relapse + "--outcome relapse", problem, RELAPSE)
    yield (
        "onsets after the others were last looked at",
        Fault(
            T.assign(rel_time=T.rel_time.clip(upper=200).where(is_free, T.rel_time)),
            relapse + "--outcome death --landmarks 100d",
            "'{rel_time}': it ends by 200 ",
            SURVIVAL,
        ),
    )
    yield (
        "deaths after the living were last seen",
        Fault(
            only("dead", os_time=T.os_time.where(T.dead == 1, 700)),
            PLAIN,
            "'{os_time}': it ends by 700 .* up to which it would have been recorded",
            SURVIVAL,
            repaired=restoring(os_time=T.os_time),
        ),
    )
    first_events = DAYS + "--history relapse={rel_time}:{status}=1/0,2 --history death={rel_time}:{status}=2/0,1 "
    for outcome in ("os", "all"):
        yield (
            f"{outcome} of a table of first events",
            Fault(
                only("rel_time", status=RELAPSE.cause),
                f"{first_events}--outcome {outcome}",
                "'{status}': follow-up ends with relapse",
                RELAPSE,
            ),
        )
    death = date(T.os_time).where(T.dead == 1)
    visits = dated(death_date=death).assign(last_seen=date(np.ceil(T.os_time * (1 - T.dead / 5))))
    for name, command in (
        ("as columns", "--start-column {tx} --end-column {last_seen} --event-column {dead}"),
        ("in the history", DATES + "--outcome os"),
    ):
        yield f"death at the last visit, {name}", Fault(visits, command, "'{dead}': .*'{death_date}'", SURVIVAL)
    yield (
        "a date of death without the last contact",
        Fault(
            dated(death_date=death),
            "--start-column {tx} --history death={death_date}:{dead} --outcome os",
            "'{death_date}': nobody is censored",
            SURVIVAL,
            {"--end-column": "{last_seen}"},
        ),
    )
    yield (
        "a date of death beside a stale flag",
        Fault(
            dated(death_date=death, dead=T.dead.mask(T.index % 4 == 0, 0)),
            "--start-column {tx} --end-column {last_seen} --history death={death_date}:{dead} --outcome os",
            "'{dead}': it marks no death",
            SURVIVAL,
        ),
    )
    yield (
        "deaths after relapse in other columns",
        Fault(
            only("os_time", "dead", "rel_time", status=RELAPSE.cause),
            DAYS + "--history death={rel_time}:{status}=2/0,1 --outcome os",
            "'{rel_time}': .* go on in '{os_time}'",
            SURVIVAL,
        ),
    )
    first = np.minimum(T.gvhd_time, T.rel_time)
    code = np.select([(T.relapse == 1) & (T.rel_time == first), (T.gvhd == 1) & (T.gvhd_time == first)], [1, 2], 0)
    for outcome in ("relapse", "all"):
        yield (
            f"{outcome} of a column of first events",
            Fault(
                only("os_time", "dead", first=first, code=code),
                DEATH + "--history relapse={first}:{code}=1/0,2 --history agvhd={first}:{code}=2/0,1 "
                f"--outcome {outcome}",
                "'{code}': it has either",
                Outcomes(first, T.gvhd | T.relapse | T.dead),
            ),
        )
    for name, table in (
        ("a cause of death as relapse", T.assign(rel_time=T.os_time, relapse=T.relapse & T.dead)),
        ("relapse as death", T.assign(os_time=T.rel_time, dead=T.relapse | T.dead)),
    ):
        command = DEATH + "--history relapse={rel_time}:{relapse} --outcome all"
        yield name, Fault(table, command, "'{relapse}': .* on that very day", SURVIVAL, repaired=lambda _: T)
    yield (
        "relapse at the time of death, where all who relapsed have died",
        Fault(
            T.assign(relapse=T.relapse & T.dead, rel_time=T.rel_time.where(T.dead == 1, T.os_time)),
            DEATH + "--history relapse={os_time}:{relapse} --outcome relapse",
            "'{relapse}': it is flagged together",
            Outcomes(T.rel_time.where(T.dead == 1, T.os_time), T.dead, T.dead * (2 - T.relapse)),
            {"TIME": "{rel_time}"},
        ),
    )
    yield (
        "an event of the outcome that is blank throughout",
        Fault(
            only("os_time", "dead", onset=np.nan),
            DEATH + "--history relapse={onset} --outcome relapse+death",
            "'{onset}': it is blank in every row",
            Outcomes(T.rel_time, T.relapse | T.dead),
            repaired=restoring(onset=T.rel_time.mask(is_free)),
        ),
    )
    of_relapse = T.dead * (2 - T.relapse)
    yield (
        "a cause of death that is blank for the living",
        Fault(
            only("os_time", "dead", cause=of_relapse.mask(T.dead == 0)),
            DEATH + "--history fatal={os_time}:{cause}=1/0,2 --outcome fatal",
            "'{cause}': nobody is censored.* a code for no event",
            Outcomes(T.os_time, T.dead, of_relapse),
            repaired=restoring(cause=of_relapse),
        ),
    )
    yield (
        "a code with a slash",
        Fault(
            T.assign(relapse=T.relapse.map({0: "none", 1: "relapse/progression"})),
            DAYS + "--time-column {rel_time} --event-column {relapse} --events relapse/progression --censored none",
            "'{relapse}': .* overstate",
            RELAPSE,
            DEATH_COLUMNS,
        ),
    )
    yield (
        "a flag whose time holds only onsets",
        Fault(
            only("os_time", "dead", relapse=T.relapse + 1, onset=T.rel_time.mask(is_free)),
            DAYS + "--time-column {os_time} --event-column {relapse} --events 2 --censored 1",
            "'{relapse}': .*'{onset}'",
            RELAPSE,
            DEATH_COLUMNS,
        ),
    )
    yield (
        "a code for death as censoring",
        Fault(
            only("rel_time", status=np.array(["Alive", "Relapse", "Died"])[RELAPSE.cause]),
            DAYS + "--time-column {rel_time} --event-column {status} --events Relapse --censored Alive,Died",
            "'{status}': a code for death",
            RELAPSE,
            {"CODE=event": "Relapse=event", "CODE=death": "Died=death", "--censored": "Alive"},
        ),
    )


def misread_cohorts():
    whole = only("os_time", "dead", patient=[f"S-{number}" for number in T.index])
    composite = whole.assign(os_time=T.rel_time, dead=T.relapse | T.dead, endpoint="RFS")
    endpoints = pd.concat([whole.assign(endpoint="OS"), composite]).sort_index(kind="stable")
    yield (
        "a row for each endpoint",
        Fault(
            endpoints.assign(dead=1 - endpoints.dead),
            PLAIN + "--events 0 --censored 1",
            "'{patient}': a patient has several rows",
            SURVIVAL,
        ),
    )
    half = T.os_time / 2
    intervals = pd.concat([whole.assign(start=0, os_time=half, dead=0), whole.assign(start=half)])
    yield (
        "a row for each interval",
        Fault(
            intervals,
            PLAIN,
            "'{patient}': a patient has several rows.* needs one row",
            SURVIVAL,
            repaired=lambda _: whole,
        ),
    )
    forms = pd.concat([whole.assign(os_time=np.nan, dead=np.nan), whole.assign(**dict.fromkeys(FEATURES))])
    yield (
        "a row for each form",
        Fault(forms, PLAIN, "'{age}': this feature is blank.* one row", SURVIVAL, repaired=lambda _: whole),
    )
    survivors = T[T.os_time > 365]
    yield "survivors", Fault(survivors, PLAIN, "'{os_time}': .* seem to be survivors", survival(survivors))
    arm = np.where(T.index % 2, 90.0 + T.index % 40, 0)
    late = only("os_time", "dead", entered=arm, arm=T.index % 2).query("entered < os_time")
    day = float(f"{late.entered.quantile(0.75):.3g}")
    yield (
        "one arm that enters late",
        Fault(
            late,
            PLAIN,
            "'{entered}': every patient lived to reach",
            survival(late.query(f"entered <= {day} < os_time")),
        ),
    )
    yield (
        "a later event as a feature",
        Fault(
            T,
            PLAIN + "--features {age},{relapse}",
            "'{relapse}' has a time of its own.* Leave it out",
            SURVIVAL,
            dropped=",{relapse}",
        ),
    )


def misdescribed_follow_up():
    yield (
        "no unit",
        Fault(T, PLAIN.removeprefix(DAYS), "'{os_time}': .* not look like months", SURVIVAL, {"--time-unit": "days"}),
    )
    yield (
        "a wrong unit",
        Fault(T, PLAIN.replace("days", "years"), "cannot be in years", SURVIVAL, {"--time-unit": "days"}),
    )
    dates = {"--start-column": "{tx}", "--end-column": "{last_seen}"}
    by_date = "--time-column {last_seen} --event-column {dead}"
    yield "a date as the time", Fault(dated(), by_date, "'{last_seen}': these are dates", SURVIVAL, dates)
    yield (
        "a start without an end",
        Fault(
            dated(os_time=T.os_time),
            DAYS + "--start-column {tx} --event-column {dead}",
            "Give follow-up either",
            SURVIVAL,
            {"--time-column": "{os_time}"},
            dropped="--start-column {tx}",
        ),
    )
    years = np.ceil(T.os_time / 365).astype(int)
    ends = [f"03/04/{2001 + one}" for one in years]
    days = (pd.to_datetime(ends, dayfirst=True) - pd.Timestamp("2001-02-01")).days
    yield (
        "dates in either order",
        Fault(
            only("dead", tx="01/02/2001", last_seen=ends),
            "--start-column {tx} --end-column {last_seen} --event-column {dead} --entry 0",
            "do not show whether the day or the month",
            Outcomes(days, T.dead),
        ),
    )
    for name, cell, problem in (("future", "2099-12-31", "in the future"), ("past", "2001-01-01", "a date before")):
        yield (
            f"a date in the {name}",
            Fault(
                dated().assign(last_seen=date(T.os_time).mask(SOME, cell)),
                DATES + "--outcome death",
                f"'{{last_seen}}': .*{problem}",
                SURVIVAL,
                repaired=restoring(last_seen=date(T.os_time)),
            ),
        )
    few = T.index % 25 == 0
    for name, code in (("a negative time", -9), ("a time far beyond", 9999)):
        yield (
            name,
            Fault(only("dead", os_time=T.os_time.mask(few, code)), PLAIN, f"'{{os_time}}': {name}", survival(T[~few])),
        )
    total = pd.DataFrame({"os_time": [T.os_time.sum()]})
    yield (
        "a row of totals",
        Fault(
            pd.concat([only("os_time", "dead"), total]),
            PLAIN,
            "a total, not a patient, in row 802",
            SURVIVAL,
            repaired=lambda table: table[:-1],
        ),
    )
    codes = T.assign(dead=T.dead + 1)
    yield "other codes", Fault(codes, PLAIN, "'{dead}': a code", SURVIVAL, {"--events": "2", "--censored": "1"})
    yield (
        "other codes in the history",
        Fault(codes, DEATH + "--outcome death", "'{dead}': a code", SURVIVAL, {"YES/NO": "2/1"}),
    )
    yield (
        "99 in a flag",
        Fault(only("os_time", dead=T.dead.mask(few, 99)), PLAIN, "'{dead}': a code", survival(T[~few])),
    )
    yield "a history without an outcome", Fault(T, EVENTS, "Say which events", Outcomes(T.rel_time, T.relapse | T.dead))
    yield (
        "an outcome without its event",
        Fault(
            T,
            DEATH + "--outcome relapse",
            "needs events of the history",
            RELAPSE,
            {"TIME:FLAG": "{rel_time}:{relapse}"},
        ),
    )
    yield (
        "a history without death",
        Fault(
            T,
            DAYS + "--history relapse={rel_time}:{relapse} --outcome relapse",
            "can no longer have",
            RELAPSE,
            DEATH_COLUMNS,
        ),
    )
    relapse, status = EVENTS + "--outcome relapse ", DAYS + "--time-column {rel_time} --event-column {status} "
    causes = only("rel_time", status=RELAPSE.cause)
    for problem, table, command, surplus in (
        ("exclude each other", T, relapse, "--event-column {dead}"),
        ("names no event", T, relapse, "--no-later-onset cmv"),
        ("no event's time", T, PLAIN, "--never {os_time}=0"),
        ("contradicts", causes, status + "--events 1=relapse,2=nrm ", "--no-competing-event"),
        ("must be different columns", T, PLAIN, "--competing-column {dead}"),
    ):
        yield (
            problem,
            Fault(table, command + surplus, problem, RELAPSE if command != PLAIN else SURVIVAL, dropped=surplus),
        )
    for problem, events in (
        ("name the cause of every code", "1=relapse,2"),
        ("takes codes without", "1=a,2=b --censored 0=c"),
    ):
        yield (
            problem,
            Fault(
                causes,
                f"{status}--events {events}",
                problem,
                RELAPSE,
                {"--events": "1=relapse,2=nrm", "--censored": "0"},
            ),
        )


FAULTS = dict((*undated(), *misread_outcomes(), *cut_short(), *misread_cohorts(), *misdescribed_follow_up()))


def options_in(text):
    """Each option with the word after it."""
    found = re.findall(r"(--[a-z-]+)(?=(?: ('[^']*'|\S+))?)", text)
    return [(option, "" if option in SWITCHES else value.strip("'").rstrip(".,")) for option, value in found]


def following(message, command, known):
    """The command, changed as the first sentence with an option says, up to any alternative."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", message)
    advice = next(one for one in (*sentences[1:], sentences[0]) if " --" in one or one.startswith("--"))
    advice, _, replaced = re.split(r",? or,? (?=--|as |give|only)", advice[advice.index("--") :])[0].partition(
        "in place of"
    )
    given = []
    for option, value in options_in(advice):
        for placeholder, truth in known.items():
            value = truth if placeholder == option else value.replace(placeholder, truth)
        given.append((option, value))
    gone = COLUMN_OPTIONS if "the columns" in replaced else dict(options_in(replaced)).keys()
    gone = {*gone, *(dict(given).keys() - REPEATABLE)}
    restated = tuple(value.partition("=")[0] + "=" for option, value in given if option == "--history")
    kept = [pair for pair in options_in(command) if pair[0] not in gone and not pair[1].startswith(restated)]
    return shlex.join(word for pair in kept + given for word in pair if word)


@pytest.mark.parametrize("is_renamed", [False, True], ids=["", "renamed"])
@pytest.mark.parametrize("name", FAULTS)
def test_the_first_advice_leads_to_the_truth(name, is_renamed):
    fault = FAULTS[name]
    names = {column: f"v{place}" if is_renamed else column for place, column in enumerate(fault.table)}
    features = "" if "--features" in fault.command else " --features {age},{risk},{donor}"
    table, command = fault.table, (fault.command + features).format(**names)
    with pytest.raises(InputError, match=fault.refusal.format(**names)) as refusal:
        checked(table.rename(columns=names), command)
    message, known = str(refusal.value), {key: value.format(**names) for key, value in fault.known.items()}
    command = command.replace(fault.dropped.format(**names), "")
    if fault.repaired:
        table = fault.repaired(table)
    elif known or not fault.dropped:
        command = following(message, command, known)
    cohort = checked(table.rename(columns=names), command)
    assert len(cohort) == len(fault.truth) and same_outcomes(cohort.outcomes, fault.truth)
    assert len(cohort) == len(table) or re.search(r"leaves? (those patients )?out|unknown for those patients", message)
    assert cohort.patients.features.notna().all(axis=None)
