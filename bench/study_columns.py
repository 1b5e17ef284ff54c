"""What the columns of each study in `registry/` mean, as its dictionary and its values show. For `studies.py`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness import DATA

FOLDER = DATA / "registry"


@dataclass(frozen=True)
class Flag:
    """A column, and its codes for an event and for none. Any other value is unknown."""

    column: str
    yes: tuple[int, ...] = (1,)
    no: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Columns:
    """An outcome, as the file holds it."""

    time: str
    event: Flag
    competing: Flag | None = None
    is_competing_named: bool = False  # whether a user names it even in a file that keeps CIBMTR's conventions
    is_inverted: bool = False  # whether 1 means free of the event, which the user has not noticed
    fault: str = ""  # why no command can give a right number from these columns


@dataclass(frozen=True)
class Study:
    name: str  # of its files
    id_column: str
    group_column: str
    features: str
    # The events of the history under their own names, and `dfs`, `nrm` and `grfs` where the file has a flag for them.
    columns: Mapping[str, Columns]
    is_conventional: bool = True  # whether the outcomes' columns have CIBMTR's usual names
    part: str = ""  # names the patients that `equal` keeps
    equal: Mapping[str, int] = field(default_factory=dict)
    has_earlier_relapses: bool = False  # before the clock starts; the user leaves those patients out
    fault: str = ""  # why no command can give a right number for these patients
    culprit: str = ""  # the column that shows it


def pair(time: str, event: str, competing: str | None = None) -> Columns:
    return Columns(time, Flag(event), Flag(competing) if competing else None)


def survival_and_relapse(
    last_contact: str = "intxsurv",
    time: str = "intxrel",
    *,
    dead: str = "dead",
    relapse: str = "rel",
    nrm: str = "trm",
    dfs: str = "dfs",
) -> dict[str, Columns]:
    return {
        "death": pair(last_contact, dead),
        "dfs": pair(time, dfs),
        "relapse": pair(time, relapse, nrm),
        "nrm": pair(time, nrm, relapse),
    }


def usual(*events: str, has_competing: bool = True) -> dict[str, Columns]:
    return {event: pair(f"intx{event}", event, f"dwo{event}" if has_competing else None) for event in events}


def listed(name: str, columns: Mapping[str, Columns]) -> Study:
    """A study whose features are in `studies.json`."""
    entry = json.loads((FOLDER / "studies.json").read_text())[name]
    return Study(name, entry["id"], entry["group"], entry["features"], survival_and_relapse() | dict(columns))


def after_gvhd(gvhd: str, clock: str, main_effect: str) -> Study:
    """One of the two cohorts of GV1703, whose clock starts at the GVHD."""
    columns = survival_and_relapse(
        f"{clock}surv", f"{clock}rel", dead=f"{gvhd}dead", relapse=f"{gvhd}rel", nrm=f"{gvhd}trm", dfs=f"{gvhd}dfs"
    )
    columns["dfs"] = replace(columns["dfs"], event=Flag(f"{gvhd}dfs", yes=(0,), no=(1,)), is_inverted=True)
    return Study(
        "GV1703",
        "dummyid",
        "sex",
        f"{main_effect},agegp,sex,kpsgp,disgrp,drigp,dnrage,graftgp,condintbi,cmvmatch,sexmatch,yeartx",
        columns,
        is_conventional=False,
        part=f"after {gvhd}",
        equal={gvhd: 1},
        has_earlier_relapses=True,
    )


def ebmt2() -> Study:
    """One column holds the cause of death, and 1 is relapse."""
    others = (2, 3, 4, 5, 6)
    relapse = Flag("status", yes=(1,), no=(0, *others))
    nrm = Flag("status", yes=others, no=(0, 1))
    columns = {
        "death": Columns("time", Flag("status", yes=(1, *others))),
        "relapse": Columns("time", relapse, nrm),
        "nrm": Columns("time", nrm, relapse),
    }
    return Study("EBMT2", "id", "dissub", "dissub,match,tcd,year,age", columns, is_conventional=False)


LK1503 = Study(
    "LK1503",
    "dummycrid",
    "sex",
    "age_cr,sex,racegpf,kpsf,cytogene,bmi2,indxcr1",
    survival_and_relapse("incrsurv", "incrrel"),
    is_conventional=False,
)

STUDIES = (
    listed(
        "CK1803",
        {
            "agvhd24": pair("intxagvhd", "agvhd24", "dwoagvhd"),
            **usual("agvhd34", "cgvhd"),
            "grfs": pair("intxgrfs", "grfs"),
        },
    ),
    Study(
        "CK1901",
        "dcrid",
        "ageres",
        "age,karnofcat,intdxtx,donorgpa,atgyndos,drcmvpr_2,olkstaprgp,coorgscoremod,gvhdgpmod,condintmod,yeartx",
        {
            **survival_and_relapse(),
            "agvhd24": pair("intxagvhd", "agvhd", "dwoagvhd"),
            **usual("agvhd34"),
            "cgvhd": replace(pair("intxsurv", "cgvhd", "dwocgvhd"), fault="the flag has no time of its own"),
        },
    ),
    Study(
        "DS1302",
        "pseudoid",
        "racegp",
        "age,sex,racegp,karnofcat,hctcigp,dis,alstatprgp,donorgp,graftype,drabomatch,drcmvpr,drsex,condtbi,"
        "gvhdprgp,atgcampathgp2,yeartx",
        {
            **survival_and_relapse(),
            **usual("agvhd24", "agvhd34", "cgvhd"),
            "anc": replace(pair("intxanc", "anc", "dwoancrel"), is_competing_named=True),
            "platelet": pair("intxplt", "plt", "dwoplt"),
        },
    ),
    ebmt2(),
    after_gvhd("agvhd24", "inag24", "maingp_agvh24"),
    after_gvhd("cgvhd", "incg", "maingp_cgvh"),
    listed("HS1502", usual("agvhd24", "agvhd34", "cgvhd", "anc", "platelet", has_competing=False)),
    replace(
        LK1503,
        part="both arms",
        features=f"strataf,{LK1503.features}",
        fault="the transplanted arm enters late, at incr1tx",
        culprit="incr1tx",
    ),
    replace(LK1503, part="chemotherapy", equal={"strataf": 2}),
    listed("LK1901", {}),
    Study(
        "LY1901",
        "PSEUDOCRID",
        "racegpnew",
        "age,sex,racegpnew,kps,hctcigpnew,specdis,distat,intdxdt,priauto,dnrgp,graftype,condgrpnew,gvhdgpn,yeartx",
        {
            **survival_and_relapse(relapse="progrel", dfs="pfs"),
            **usual("agvhd24", "agvhd34", "cgvhd", "anc", "platelet"),
        },
    ),
    Study(
        "RT1801",
        "pseudoid",
        "racegp",
        "age,racegp,ethnicit,karnofcat,hctcigp,disgp,donorgp,graftgp,condint,gvhdgp,atgcampathgp,rcmvpr,yeartx",
        survival_and_relapse(),
    ),
    listed("RT1802", {}),
)
