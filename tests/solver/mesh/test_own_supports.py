"""A file's own supports are never left out quietly."""

import pytest

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.files import read_mesh

DECK = """*Node
1, 0, 0
2, 10, 0
3, 10, 20
4, 0, 20
*Element, type=CPE4, elset=concrete
1, 1, 2, 3, 4
*Nset, nset=base
1, 2
*Nset, nset=side
2, 3
*Boundary
base, encastre
"""


def read(more, **options):
    return read_mesh("dam.inp", (DECK + more).encode(), zones=["concrete"], fixed="base", **options)


@pytest.mark.parametrize("line", ["side, 1, 1", "side, XSYMM", "3, 1, 2"])
def test_a_support_that_the_description_lacks_is_refused_until_it_is_named(line):
    with pytest.raises(ModelError, match="holds 1 nodes that are not in base"):
        read(line)
    assert len(read(line, rollers={0: "side"}).cells) == 1


@pytest.mark.parametrize("line", ["side, 3, 3", "side, 11, 11, 20.0"])
def test_what_holds_no_movement_in_the_plane_is_passed_over(line):
    assert len(read(line).cells) == 1
