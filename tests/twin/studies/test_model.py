import numpy as np
import pytest

from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.studies.heat import thermal_responses
from damtwin.twin.studies.model import current
from support.scenarios import AIR, CREST, LEVEL, TEXTBOOK, seasons, sensor

SITE = TEXTBOOK + LEVEL + AIR + CREST


def model_of(dam):
    return current(dam.host.twin.view())


def test_a_site_without_geometry_is_refused(dam):
    with pytest.raises(Refused, match=r"\[geometry\]"):
        model_of(dam)


def test_the_model_stays_warm_until_what_it_rests_on_changes(new_dam):
    dam = new_dam(SITE)
    first = model_of(dam)
    dam.send(("Level", "2024-01-01", 90))
    assert model_of(dam).reduced is first.reduced
    dam.describe(SITE + sensor("Low", "displacement", "mm", position=[0, 0, 50]))
    assert model_of(dam).body is first.body
    assert model_of(dam).reduced is not first.reduced
    dam.describe(SITE.replace("modulus_gpa = 30", "modulus_gpa = 20"))
    assert model_of(dam).mesh is first.mesh
    assert model_of(dam).materials.modulus == [20e9]


def test_the_crest_leans_upstream_in_summer(new_dam):
    seasons(dam := new_dam(SITE))
    when = np.array(
        [times.instant(times.parse(f"{t}-01")) for t in ("2021-08", "2021-02", "2025-01")]
    )
    summer, winter, unknown = thermal_responses(dam.host.twin.view()).at("Crest", when)
    assert summer < winter - 1
    assert np.isnan(unknown)
