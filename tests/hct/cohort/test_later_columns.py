import numpy as np
import pytest

from hct.errors import InputError
from tests.studies import parse, registry

pytestmark = pytest.mark.usefixtures("flags")

CLEAN = registry()
FLAG = np.random.default_rng(1).integers(0, 2, len(CLEAN))  # unrelated to the outcome, so its values pass
ONSET = CLEAN.time * np.where(FLAG, 0.3, 1)


def check(name, description="", option="features", allowed=(), **columns):
    frame, dictionary = CLEAN.assign(**{name: FLAG} | columns), [(name, description)]
    parse(frame, dictionary, **{option: name}, allow_leaky=allowed)


@pytest.mark.parametrize(
    ("name", "description", "columns"),
    [
        *((name, "", {}) for name in ("trm", "agvhd24", "cgvhd", "dwogf", "intxanc", "d100agvhd34")),
        *((name, "", {}) for name in ("max_agvhd", "Acute GVHD grade", "pfs_time", "trm_100d", "anc_recovery")),
        ("x", "Grade 2-4 acute GVHD", {}),
        ("x", "Time from diagnosis to death", {}),
        ("x", "Karnofsky score at day 100", {}),
        ("rel24", "", {"intxsurv": CLEAN.time}),
        ("vod", "", {"dwovod": 0}),
        ("x", "Time from HCT to neutrophil recovery", {}),
        ("x", "CMV reactivation after transplant", {}),
        ("x", "Relapse/progression", {}),
        ("infect", "", {"intxinfect": ONSET}),
        ("cmv", "", {"days_to_cmv": np.where(FLAG, ONSET * 2, np.nan)}),
        ("ae_status", "", {"t2": ONSET}),
    ],
)
def test_a_column_from_after_the_transplant_is_refused_unless_allowed(name, description, columns):
    with pytest.raises(InputError, match=rf"'{name}' .*--allow-leaky '?{name}'?\."):
        check(name, description, **columns)
    check(name, description, allowed=[name], **columns)


@pytest.mark.parametrize("option", ["compare_with", "subgroups"])
def test_scores_and_subgroups_must_be_known_at_the_transplant_too(option):
    with pytest.raises(InputError, match="'agvhd24' comes from after the transplant"):
        check("agvhd24", option=option)


@pytest.mark.parametrize(
    ("name", "description", "columns"),
    [
        *(
            (name, "", {})
            for name in ("gvhdgp", "gvhprhrx", "agvhd_proph", "intxdx", "intdxtx", "platelet", "rel", "gf")
        ),
        ("x", "Acute GVHD prophylaxis", {}),
        ("x", "Post-transplant cyclophosphamide", {}),
        ("x", "Time from diagnosis to HCT", {}),
        ("x", "Relapse before transplant", {}),
        ("x", "Relapse risk", {}),
        ("prior_auto", "", {"prior_auto_months": 12.0 * FLAG}),
        ("mrd", "", {"mrd_date": "2011-01-01"}),
        ("mrd", "", {"mrd_date": "2011-01-01", "tx_date": "2011-01-15"}),
        ("x", "Predicted risk of death at day 100", {}),
        ("relapse_status", "", {}),
        ("tbi", "", {"tbi_dose": np.where(FLAG, 0.01, np.nan)}),
    ],
)
def test_prophylaxis_and_history_pass(name, description, columns):
    check(name, description, **columns)


def test_the_checks_read_every_number_that_a_feature_can_hold():
    signed = [f"+{time}" for time in ONSET]
    with pytest.raises(InputError, match="'ae_status'"):
        check("ae_status", t2=signed)
