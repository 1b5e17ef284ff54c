import numpy as np
import pytest
from hct.inspection.leaks import refuse_study_leaks

from hct.errors import InputError
from tests.studies import parse, registry, table_of

pytestmark = pytest.mark.usefixtures("flags")

CLEAN = registry()
FLAG = np.random.default_rng(1).integers(0, 2, len(CLEAN))  # unrelated to the outcome, so its values pass
ONSET = CLEAN.time * np.where(FLAG, 0.3, 1)


def check(name, description="", option="features", allowed=(), **columns):
    frame, dictionary = CLEAN.assign(**{name: FLAG} | columns), [(name, description)]
    refuse_study_leaks(table_of(frame, dictionary), parse(frame, dictionary, **{option: name}), allowed)


@pytest.mark.parametrize(
    ("name", "description", "columns"),
    [
        *((name, "", {}) for name in ("rel", "REL24", "trm", "agvhd24", "cgvhd", "dwogf", "intxanc", "d100agvhd34")),
        *((name, "", {}) for name in ("max_agvhd", "Acute GVHD grade", "pfs_time", "trm_100d", "anc_recovery")),
        ("x", "Grade 2-4 acute GVHD", {}),
        ("x", "Time from diagnosis to death", {}),
        ("x", "Death prior to engraftment", {}),
        ("x", "Karnofsky score at day 100", {}),
        ("anc", "", {"intxanc_days": ONSET * 30}),
        ("vod", "", {"dwovod": 0}),
        ("cmv", "", {"cmv_date": np.where(FLAG, "2012-03-01", ""), "tx_date": "2012-01-15"}),
        ("x", "Time from HCT to neutrophil recovery", {}),
        ("x", "CMV reactivation after transplant", {}),
        ("x", "Relapse/progression", {}),
        ("platelet", "", {"intxplatelet": ONSET}),
        ("cmv", "", {"days_to_cmv": np.where(FLAG, 30, np.nan)}),
        ("cmv_days", "", {"cmv_days": np.arange(len(CLEAN)) / 7, "cmv": FLAG}),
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
        *((name, "", {}) for name in ("gvhdgp", "gvhprhrx", "agvhd_proph", "intxdx", "intdxtx", "platelet", "related")),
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
