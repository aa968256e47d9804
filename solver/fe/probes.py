"""What sensors read, as linear functions of the displacement and temperature fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.locate import locate, rows_at
from damtwin.solver.fe.stress import tensors_in
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.mesh.model import Mesh

Point = tuple[float, float, float]
Quantity = Literal["displacement", "strain", "stress"]


@dataclass(frozen=True)
class Probe:
    """A reading along `direction` at `position`, less the same at `reference`, if there is one.

    Displacement is in m and stress in Pa. Strain is the total, with its thermal part.
    """

    name: str
    position: Point
    direction: Point = (1, 0, 0)
    reference: Point | None = None
    quantity: Quantity = "displacement"


@dataclass(frozen=True)
class Readout:
    """The rows that give probes' values."""

    of_displacement: sparse.csr_array
    """(probes, unknowns)."""
    of_temperature: sparse.csr_array
    """(probes, nodes)."""
    stressed_zone: Indices
    """For a stress probe, the zone to whose modulus it is proportional; otherwise -1."""

    def read(self, displacement: Array, temperature: Array | None = None) -> Array:
        """Return each probe's value for nodal fields; `temperature` is a rise in K."""
        heat = 0 if temperature is None else self.of_temperature @ temperature
        return np.asarray(self.of_displacement @ displacement.ravel() + heat)


def probe_points(mesh: Mesh, probes: Sequence[Probe]) -> tuple[list[str], list[Point]]:
    """Return names and points of the probes' positions, followed by those of their references."""
    for probe in probes:
        if not np.any(np.array(probe.direction)[mesh.axes if _moves(probe) else slice(None)]):
            raise ModelError(
                f"Sensor {probe.name} has the direction {list(probe.direction)}, in which the "
                "model does not move. Give one such as [1, 0, 0]."
            )
        if probe.reference and not _moves(probe):
            raise ModelError(f"Sensor {probe.name} reads at one point. Remove its reference.")
    ends = [(f"Sensor {probe.name}", probe.position) for probe in probes]
    ends += [(f"The reference of sensor {p.name}", p.reference) for p in probes if p.reference]
    return [name for name, _ in ends], [point for _, point in ends]


def readout(body: Elasticity, probes: Sequence[Probe]) -> Readout:
    """Return the rows of `probes`; one that lies outside the mesh is refused by name."""
    mesh = body.mesh
    names, points = probe_points(mesh, probes)
    cells, references = locate(mesh, np.reshape(points, (-1, 3)), names)
    owner = np.array([*range(len(probes)), *(i for i, p in enumerate(probes) if p.reference)], int)
    unknowns, nodes = body.unknowns(cells), mesh.cells[cells]
    rows = np.zeros((len(cells), unknowns.shape[1] + nodes.shape[1]))
    for end, index in enumerate(owner):
        rows[end] = _row(body, probes[index], cells[end : end + 1], references[end : end + 1])
    ends = np.arange(len(owner))
    signs = np.where(ends < len(probes), 1.0, -1.0)
    differences = sparse.csr_array((signs, (owner, ends)), shape=(len(probes), len(ends)))
    moved, heated = np.hsplit(rows, [unknowns.shape[1]])
    stressed = [probe.quantity == "stress" for probe in probes]
    return Readout(
        differences @ rows_at(unknowns, moved, mesh.fixed.size),
        differences @ rows_at(nodes, heated, len(mesh.nodes)),
        np.where(stressed, mesh.zone[cells[: len(probes)]], -1),
    )


def _moves(probe: Probe) -> bool:
    return probe.quantity == "displacement"


def _row(body: Elasticity, probe: Probe, cell: Indices, point: Array) -> Array:
    """Return the probe's value for a unit of each of the cell's unknowns, then temperatures."""
    direction = np.array(probe.direction) / np.linalg.norm(probe.direction)
    values = body.mesh.element.shape(point)[0][0]
    if _moves(probe):
        return np.concatenate([np.kron(values, direction[body.mesh.axes]), 0 * values])
    units = np.eye(len(values) * (body.mesh.dimension + 1))[None]
    moved, heated = units[:, : -len(values)], units[:, -len(values) :]
    strain, stress = tensors_in(body, cell, point[None], moved, heated)
    return np.asarray(
        (strain if probe.quantity == "strain" else stress)[0, 0] @ direction @ direction
    )
