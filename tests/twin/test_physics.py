"""From a description to a model, and from its probes back to the sensors' units."""

import numpy as np
import pytest

from damtwin.events.catalog.sensors import Sensor
from damtwin.events.catalog.structure import Structure
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.static import Loads
from damtwin.solver.reduced import Reduced
from damtwin.twin import physics
from damtwin.twin.errors import Refused
from support.mechanics import KOYNA

CONCRETE = {"modulus_gpa": 31.027, "density": 2643}
SECTION = {"kind": "section", "outline": KOYNA, "plane": "stress"}
DAM = Structure(geometry=SECTION, materials={"concrete": CONCRETE})
BLOCKS = {"kind": "gravity", "outline": KOYNA, "blocks": [{"name": n, "length": 10} for n in "AB"]}
SQUARE = b"""*NODE
1,0,0\n2,4,0\n3,4,10\n4,0,10
*ELEMENT,TYPE=CPE4,ELSET=Concrete
1,1,2,3,4
*ELSET,ELSET=B07
1
*NSET,NSET=FIXED
1,2
*NSET,NSET=UPSTREAM
1,4
"""


def pendulum(**changes):
    given = {"id": "PL1", "kind": "displacement", "unit": "mm", "position": (0, 0, 103)}
    return Sensor(**given | changes)


def test_a_pendulum_reads_koynas_crest_in_its_own_unit():
    sensors = [Sensor(id="Level", kind="reservoir_level", unit="m"), pendulum(reference=(0, 0, 0))]
    body = Elasticity(
        physics.build_mesh(DAM), physics.build_materials(DAM, {"concrete": 31.027 / 2})
    )
    water = Reduced(body, physics.probes(sensors)).read(Loads(91.75))["water"]
    assert water * physics.unit_factors(sensors) == pytest.approx([2 * 10.924], rel=1e-3)


def test_survey_gives_each_sections_zones_and_rock_is_massless():
    zones = [{"name": "soft", "blocks": ["B"]}, {"name": "fault", "within": "rock", "x": [70, 999]}]
    materials = dict.fromkeys(["rock", "soft", "fault", "concrete"], CONCRETE)
    structure = Structure(geometry=BLOCKS | {"zones": zones}, materials=materials)
    found, block = physics.survey(structure, [], None), pytest.approx(35_889.75)
    assert (found["A"], found["B"]) == ({"concrete": block}, {"soft": block})
    assert found["dam"]["fault"] == pytest.approx(20 * 154.5**2)
    assert physics.build_materials(structure).density.tolist() == [0, 2643, 0, 2643]
    assert physics.permeabilities(structure).tolist() == [1e-7, 1e-10, 1e-7, 1e-10]


def test_only_sensors_with_a_computed_value_must_be_inside():
    far = (500, 0, -40)
    others = [pendulum(id=kind, kind=kind, position=far) for kind in ("flow", "piezometric_level")]
    assert physics.survey(DAM, [*others, pendulum(section="B07")], None).keys() == {"B07", "dam"}


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (pendulum(position=(-0.01, 0, 50)), "^Sensor PL1 at .* is outside"),
        (pendulum(reference=(1, 0, -35)), "reference of sensor PL1"),
        (pendulum(direction=(0, 1, 0)), "PL1 has the direction"),
        (pendulum(unit="kPa"), "PL1 measures displacement"),
    ],
)
def test_a_sensor_that_cannot_be_computed_is_refused_by_name(sensor, message):
    with pytest.raises(Refused, match=message):
        physics.survey(DAM, [sensor], None)


def test_a_zone_that_holds_nothing_is_refused():
    geometry = SECTION | {"zones": [{"name": "top", "z": [200, 300]}]}
    with pytest.raises(Refused, match="'top' has no elements"):
        physics.build_mesh(
            Structure(geometry=geometry, materials={"top": CONCRETE, "concrete": CONCRETE})
        )


def test_a_users_mesh_has_the_sections_that_its_sensors_name():
    geometry = {"kind": "mesh", "file": "dam.inp", "fixed": "fixed", "upstream": "upstream"}
    structure = Structure(geometry=geometry, materials={"concrete": CONCRETE})
    found = physics.survey(structure, [pendulum(position=(0, 0, 10), section="B07")], SQUARE)
    assert found["B07"] == found["dam"] == {"concrete": pytest.approx(40)}


def test_a_thin_arch_of_thirteen_blocks_holds_its_pendulums():
    geometry = {"kind": "arch", "crest_elevation": 239, "height": 45, "crest_length": 166}
    geometry |= {"crest_radius": 110, "crest_thickness": 2, "base_thickness": 6}
    geometry |= {"blocks": [f"B{number}" for number in range(13)]}
    structure = Structure(geometry=geometry, materials={"concrete": CONCRETE, "rock": CONCRETE})
    found = physics.survey(structure, [pendulum(position=(0, 0, 195), reference=(0, 0, 161))], None)
    assert len(found) == 14
    assert found["B0"]["concrete"] == pytest.approx(found["B12"]["concrete"])


def test_the_reported_discretisation_error_is_near_the_true_one():
    coarse = Structure(geometry=BLOCKS | {"refinement": 0.5}, materials={"concrete": CONCRETE})
    body = Elasticity(physics.build_mesh(coarse), physics.build_materials(coarse))
    fine = Structure(
        geometry=SECTION | {"plane": "strain", "refinement": 3}, materials=DAM.materials
    )
    converged = Elasticity(physics.build_mesh(fine), body.materials)
    rough, true = (
        np.linalg.norm(each.displacement(each.upstream.forces(103)), axis=1).max()
        for each in (body, converged)
    )
    assert 1 < physics.discretisation_error(coarse).displacement / abs(rough / true - 1) < 3
