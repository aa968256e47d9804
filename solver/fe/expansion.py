"""What the temperatures do to the structure: sensor readings at every step, and stress."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.integration import face_rule
from damtwin.solver.fe.locate import find, interpolation
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.thermal import Temperatures
from damtwin.solver.mesh.elements import Array, Indices


def thermal_readings(
    body: Elasticity, temperatures: Temperatures, probes: Sequence[Probe], reference: float = 0.0
) -> Array:
    """Return the probes' thermal part (steps, probes), from a stress-free `reference` in C.

    One adjoint solve per probe serves all steps. Only the conducting zones expand.
    """
    conducting = np.isin(np.arange(len(body.mesh.zones)), temperatures.layers.mesh.zone)
    materials = replace(body.materials, expansion=body.materials.expansion * conducting)
    rows = readout(replace(body, materials=materials), probes)
    adjoint = body.displacement(rows.of_displacement.toarray())
    weights = rows.of_temperature.toarray()
    for zone in np.flatnonzero(conducting):
        weights += adjoint @ body.heating[zone]
    readings = temperatures.response(weights) - reference * weights.sum(axis=1)
    return np.asarray(readings + skin_readings(body, temperatures, probes))


def skin_readings(body: Elasticity, temperatures: Temperatures, probes: Sequence[Probe]) -> Array:
    """Return the strains and stresses (steps, probes) that the cells miss near a face."""
    readings = np.zeros((len(temperatures.states), len(probes)))
    for column, probe in enumerate(probes):
        if probe.quantity != "displacement":
            readings[:, column] = _skin_reading(body, temperatures, probe)
    return readings


def skin_stress(body: Elasticity, temperatures: Temperatures, step: int) -> Array:
    """Return the nodal stress in Pa that the cells miss under `temperatures.equivalent(step)`.

    It acts along the nearest face, in every direction: the cells behind the skin restrain it.
    """
    mesh, cells = body.mesh, np.unique(temperatures.layers.parent)
    owner = np.zeros(len(mesh.nodes), dtype=np.intp)
    owner[mesh.cells[cells]] = cells[:, None]
    missed = np.nan_to_num(temperatures.nodal(step) - temperatures.equivalent(step))
    return np.asarray(missed * _restraint(body, owner)[0])


def _restraint(body: Elasticity, cells: Indices) -> tuple[Array, Array]:
    """Return the stress along and the strain across a thin layer that is warmer by 1 K."""
    zone, mesh = body.mesh.zone[cells], body.mesh
    poisson, expansion = body.materials.poisson[zone], body.materials.expansion[zone]
    swelling = (
        expansion if (mesh.dimension, mesh.plane) == (2, "stress") else expansion / (1 - poisson)
    )
    return -body.moduli[cells] * swelling, (1 + poisson) * swelling


def _skin_reading(body: Elasticity, temperatures: Temperatures, probe: Probe) -> Array:
    mesh, fine, point = body.mesh, temperatures.layers.mesh, np.array([probe.position])
    fitted = temperatures.response(interpolation(mesh, point).toarray())
    missed = np.nan_to_num(temperatures.at(point) - fitted)[:, 0]
    rule = face_rule(fine, np.vstack(list(fine.boundaries.values())))
    nearest = KDTree(rule.positions.reshape(-1, mesh.dimension)).query(point[0, mesh.axes])[1]
    direction = np.array(probe.direction) / np.linalg.norm(probe.direction)
    across = (rule.normals.reshape(-1, mesh.dimension)[nearest] @ direction[mesh.axes]) ** 2
    stress, strain = _restraint(body, find(mesh, point)[0])
    return np.asarray(
        missed * (strain * across if probe.quantity == "strain" else stress * (1 - across))
    )
