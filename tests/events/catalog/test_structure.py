"""A description is stored as it was given, or refused with a remedy."""

import pytest
from pydantic import ValidationError

from damtwin.events.catalog.structure import Structure

SECTION = {"kind": "section", "outline": [[0, 0], [70, 0], [0, 100]]}
BLOCKS = {**SECTION, "kind": "gravity", "blocks": [{"name": "A", "length": 9}] * 2}
CONCRETE = {"modulus_gpa": 30}


def test_a_structure_survives_json():
    geometry = {**SECTION, "zones": [{"name": "top", "z": [80, 100]}]}
    structure = Structure(geometry=geometry, materials={"top": CONCRETE, "masonry": CONCRETE})
    assert Structure.model_validate_json(structure.model_dump_json()) == structure
    assert structure.body == "masonry"


@pytest.mark.parametrize(
    ("geometry", "materials", "remedy"),
    [
        (SECTION, {"concrete": {"modulus_gpa": 30_000}}, "in GPa"),
        (SECTION, {"concrete": {**CONCRETE, "density": 24}}, "kg/m3"),
        (SECTION, {"concrete": {**CONCRETE, "modulus_bounds_gpa": [40, 20]}}, "lower bound first"),
        (SECTION, {"concrete": {**CONCRETE, "modulus_bounds_gpa": [10, 20]}}, "Widen"),
        (SECTION, {}, r"\[materials.concrete\]"),
        (SECTION, {"rock": CONCRETE}, r"\[materials.concrete\]"),
        (SECTION, {"concrete": CONCRETE, "granite": CONCRETE}, "Call it 'rock'"),
        ({**SECTION, "foundation": {"depth": 50}}, {"concrete": CONCRETE}, r"\[materials.rock\]"),
        ({**SECTION, "outline": [[0, 0], [7e4, 0], [0, 1e5]]}, {"concrete": CONCRETE}, "in metres"),
        (BLOCKS, {"concrete": CONCRETE}, "its own name"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(geometry, materials, remedy):
    with pytest.raises(ValidationError, match=remedy):
        Structure(geometry=geometry, materials=materials)
