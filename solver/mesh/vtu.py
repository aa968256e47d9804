"""Export of a mesh and its fields for ParaView."""

from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

import meshio
import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array
from damtwin.solver.mesh.model import Mesh


def write_vtu(
    path: Path,
    mesh: Mesh,
    nodal: Mapping[str, Array] | None = None,
    elemental: Mapping[str, Array] | None = None,
) -> None:
    """Write fields with a row per node or per cell, and each cell's `zone` and `section`.

    A plane mesh and its vectors are put in the plane y = 0.
    """
    by_cell = {"zone": mesh.zone, "section": mesh.section, **(elemental or {})}
    meshio.vtu.write(
        path,
        meshio.Mesh(
            _in_space(mesh, mesh.nodes),
            [(mesh.element.name, mesh.cells)],
            point_data=_fields(mesh, nodal or {}, len(mesh.nodes)),
            cell_data={
                name: [values] for name, values in _fields(mesh, by_cell, len(mesh.cells)).items()
            },
        ),
    )


def _fields(mesh: Mesh, fields: Mapping[str, np.ndarray], rows: int) -> dict[str, Array]:
    for name, values in fields.items():
        if len(values) != rows:
            raise ModelError(f"The field {name!r} has {len(values)} rows, and needs {rows}.")
    # meshio writes names into its XML as they are.
    return {
        escape(name, {'"': "&quot;"}): (
            _in_space(mesh, values.reshape(rows, -1)) if values.ndim > 1 else values
        )
        for name, values in fields.items()
    }


def _in_space(mesh: Mesh, values: Array) -> Array:
    return np.insert(values, 1, 0, axis=1) if values.shape[1] == mesh.dimension == 2 else values
