"""A reduced basis that gives the probes' values for any loads and zone moduli.

The stiffness is K = Σ θz Kz, where θz is a zone's modulus over that of the reference model,
whose stiffness K0 is factorised once. The basis holds the probes' influence fields as well as
responses to loads, so that a value's error is a product of two small residuals:

    |error| <= |r_probe| |r_load| / min θ,    where |r|² = rᵀ K0⁻¹ r.

Each norm is estimated from random vectors with covariance K0⁻¹ (Balabanov and Nouy, 2019), which
needs no solve. Every answer is checked; while one fails, K0⁻¹ r joins the basis. A whole field
has no such product, so it is held to a tolerance of its own, in the energy norm.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.factorize import factorize
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.static import Loads, forces
from damtwin.solver.mesh.elements import Array, Indices

_SKETCHES = 24
_SAFETY = 2.0
_NEGLIGIBLE = 1e-4
"""Values below this share of the most that the load's energy could cause count as that large."""
_FIELD_TOLERANCE = 5e-5
_ROUND_OFF = 1e-13
_MOST_VECTORS = 600
_MOST_STEPS = 40
_TRIALS_AT_ONCE = 64
_CHECKED_LEVELS = 4
_Goal = Literal["probes", "pooled", "fields"]
"""What must be within tolerance: each value, each probe's largest, or values and fields."""


@dataclass(frozen=True)
class _Solution:
    """For each trial, the coefficients (trials, basis, ...) of the probes' and loads' fields."""

    influences: Array
    responses: Array
    values: Array
    """(trials, probes, loads)."""
    excess: Array
    """(trials, probes, loads): the error bound over the error allowed."""
    load_excess: Array
    """(trials, loads): the worst of that and, if fields are wanted, of the same for the field."""


class Reduced:
    """Answers as the full model would, within `tolerance` of each value, but far sooner.

    The first questions about new moduli take a few back-substitutions, and later ones none.
    When the basis cannot reach the tolerance, the full model answers. Not thread-safe.
    """

    def __init__(self, body: Elasticity, probes: Sequence[Probe], tolerance: float = 1e-4) -> None:
        self.body, self.tolerance = body, tolerance
        self.full_solves = 0
        """How often the full model had to answer."""
        self._readout = readout(body, probes)
        self._probes = self._readout.of_displacement[:, body.free]
        self._random = np.random.default_rng(0)
        zones = range(len(body.mesh.zones))
        self._zones = [body.stiffness_of(np.flatnonzero(body.mesh.zone == zone)) for zone in zones]
        self._sweep = lru_cache(maxsize=4)(self._level_forces)
        # The random vectors come first, and the basis follows.
        self._vectors = np.ascontiguousarray(self.body.solve(self._noise()))
        self._operators = np.zeros((len(zones), _SKETCHES, 0))
        self._projected: dict[bytes, Array] = {}
        self._extend(self._probes.T.toarray())
        self._least = self.size

    @property
    def size(self) -> int:
        """Return the number of basis vectors."""
        return int(self._operators.shape[2])

    def read(self, loads: Loads, moduli: Array | None = None) -> dict[str, Array]:
        """Return each part's values at the probes, as `Static.read` does; `moduli` are in Pa."""
        return self._respond(loads, moduli, "probes")[0]

    def respond(self, loads: Loads, moduli: Array | None = None) -> tuple[dict[str, Array], Array]:
        """Return what `read` does, and the displacement of the free unknowns under all parts."""
        if self.size >= self._probes.shape[0] + _MOST_VECTORS:
            self._forget()
        values, field = self._respond(loads, moduli, "fields")
        return values, field()

    def _respond(
        self, loads: Loads, moduli: Array | None, goal: _Goal
    ) -> tuple[dict[str, Array], Callable[[], Array]]:
        ratios = self._ratios(self.body.materials.modulus if moduli is None else moduli)
        parts = forces(self.body, loads, ratios[0])
        columns = np.array([part.ravel()[self.body.free] for part in parts.values()]).T
        solution = self._converge(ratios, columns, goal)
        if (solution.load_excess <= 1).all():
            values, basis, shares = solution.values[0], self._basis, solution.responses[0].sum(1)
        else:
            basis, shares = self._exact(ratios[0], columns), np.ones(len(parts))
            values = self._probes @ basis
        found = dict(zip(parts, values.T, strict=True))
        if loads.temperature is not None:
            found["thermal"] = found["thermal"] + self._readout.of_temperature @ loads.temperature
        scale = self.scale(ratios)[0]
        return {name: each * scale for name, each in found.items()}, lambda: basis @ shares

    def water(self, moduli: Array, levels: Array) -> Array:
        """Return the reservoir's part (trials, levels, probes) for `moduli` (trials, zones) in Pa.

        The tolerance is relative to each probe's largest value. Every trial is checked, at the
        highest level and at others that are drawn afresh each time.
        """
        ratios, levels = self._ratios(moduli), np.asarray(levels, dtype=float)
        if not np.isfinite(levels).all():
            raise ModelError("A reservoir level is not a number. Leave that reading out.")
        values = np.empty((len(ratios), len(levels), self._probes.shape[0]))
        for start in range(0, len(ratios) if len(levels) else 0, _TRIALS_AT_ONCE):
            trials = slice(start, start + _TRIALS_AT_ONCE)
            values[trials] = self._water(ratios[trials], levels)
        return values

    def _water(self, ratios: Array, levels: Array) -> Array:
        key = levels.tobytes()
        rows, by_level = self._sweep(key)
        checked = np.r_[levels.argmax(), self._random.integers(len(levels), size=_CHECKED_LEVELS)]
        columns = np.zeros((len(self.body.free), len(checked)))
        columns[rows] = by_level[checked].T
        solution = self._converge(ratios, columns, "pooled")
        if key not in self._projected:
            self._projected = {key: by_level @ self._vectors[rows, _SKETCHES:]}
        scale = self.scale(ratios)[:, None]
        values = self._projected[key] @ (solution.influences * scale)
        for trial in np.flatnonzero(~(solution.excess <= 1).all(axis=(1, 2))):
            influences = self._exact(ratios[trial], self._probes.T.toarray())
            values[trial] = by_level @ influences[rows] * scale[trial]
        return np.asarray(values)

    def _level_forces(self, levels: bytes) -> tuple[Indices, Array]:
        loaded, by_level = self.body.upstream.sweep(np.frombuffer(levels))
        free = ~self.body.mesh.fixed.ravel()[loaded]
        return np.searchsorted(self.body.free, loaded[free]), by_level[:, free]

    def _converge(self, ratios: Array, loads: Array, goal: _Goal) -> _Solution:
        """Solve for `loads` (free unknowns, cases), enriching the basis while that helps."""
        solution = self._galerkin(ratios, loads, goal)
        for _ in range(_MOST_STEPS):
            worst = solution.load_excess.max(axis=1).argmax()
            full = self.size >= self._probes.shape[0] + _MOST_VECTORS
            if full or (solution.load_excess[worst] <= 1).all():
                break
            self._extend(self._residuals(ratios[worst], loads, solution, int(worst)))
            solution = self._galerkin(ratios, loads, goal)
        return solution

    def _galerkin(self, ratios: Array, loads: Array, goal: _Goal) -> _Solution:
        count = self._probes.shape[0]
        sides = np.hstack([self._probe_sides, self._project(loads)])
        operators = np.tensordot(ratios, self._operators, axes=1)
        coefficients = np.asarray(
            np.linalg.solve(operators[:, _SKETCHES:], sides[_SKETCHES:]), float
        )
        sketches = sides[:_SKETCHES] - operators[:, :_SKETCHES] @ coefficients
        residuals = np.sqrt((sketches**2).mean(axis=1) / ratios.min(axis=1, keepdims=True))
        energies = np.sqrt(np.abs((coefficients * sides[_SKETCHES:]).sum(axis=1)))
        influences, responses = coefficients[..., :count], coefficients[..., count:]
        values = influences.swapaxes(1, 2) @ sides[_SKETCHES:, count:]
        most = energies[:, :count, None] * energies[:, None, count:]
        size = np.maximum(np.abs(values), _NEGLIGIBLE * most).clip(1e-100)
        allowed = self.tolerance * (size.max(axis=2, keepdims=True) if goal == "pooled" else size)
        bound = _SAFETY * residuals[:, :count, None] * residuals[:, None, count:]
        excess = bound / allowed
        fields = _SAFETY * residuals[:, count:] / energies[:, count:].clip(1e-100)
        worst = np.maximum(excess.max(1, initial=0), fields / _FIELD_TOLERANCE * (goal == "fields"))
        return _Solution(influences, responses, values, excess, worst)

    def _project(self, loads: Array) -> Array:
        """Return the vectors' products with `loads`, reading only the rows that are loaded."""
        sizes = np.abs(loads.T)
        loaded = sizes > _ROUND_OFF * sizes.max(axis=1, keepdims=True)
        cases, rows = np.divmod(np.flatnonzero(loaded), len(loads))
        starts = np.searchsorted(cases, np.arange(loads.shape[1] + 1))
        matrix = sparse.csr_array((loads[rows, cases], rows, starts), shape=loads.T.shape)
        return np.asarray((matrix @ self._vectors).T)

    def _residuals(self, ratios: Array, loads: Array, solution: _Solution, trial: int) -> Array:
        """Return the residuals of the few probes and loads that fail worst in one trial."""
        probes = _worst(solution.excess[trial].max(axis=1), 6)
        cases = _worst(solution.load_excess[trial], 2)
        chosen = [solution.influences[trial][:, probes], solution.responses[trial][:, cases]]
        fields = self._basis @ np.hstack(chosen)
        resisted = sum(
            ratio * (zone @ fields) for ratio, zone in zip(ratios, self._zones, strict=True)
        )
        return np.asarray(np.hstack([self._probes[probes].T.toarray(), loads[:, cases]]) - resisted)

    def _extend(self, loads: Array) -> None:
        """Add the reference model's responses to `loads` to the basis, orthonormal in K0."""
        loads = loads[:, loads.any(axis=0)]
        if loads.size:
            self._append(self._orthonormal(self.body.solve(loads), loads))
        self._probe_sides: Array = (self._probes @ self._vectors).T
        self._projected = {}

    def _forget(self) -> None:
        """Shrink a full basis to its first vectors, so that it can follow new questions."""
        kept = _SKETCHES + self._least
        self._vectors = self._vectors[:, :kept].copy()
        self._operators = self._operators[:, :kept, : self._least]
        self._probe_sides, self._projected = self._probe_sides[:kept], {}

    @property
    def _basis(self) -> Array:
        return self._vectors[:, _SKETCHES:]

    def _orthonormal(self, fields: Array, loads: Array) -> Array:
        basis, norms = self._basis, np.sqrt((fields * loads).sum(axis=0))
        fields = (fields - basis @ (basis.T @ loads)) / norms
        # The loads' own share in the basis drops out, since the fields are now orthogonal to it.
        gram = fields.T @ loads / norms
        squares, directions = np.linalg.eigh((gram + gram.T) / 2)
        kept = squares > 1e-8
        return np.asarray(fields @ (directions[:, kept] / np.sqrt(squares[kept])))

    def _append(self, fields: Array) -> None:
        old = self.size
        self._vectors = np.hstack([self._vectors, fields])
        columns = np.array([self._vectors.T @ (zone @ fields) for zone in self._zones])
        rows = columns[:, _SKETCHES : _SKETCHES + old].swapaxes(1, 2)
        self._operators = np.concatenate([np.hstack([self._operators, rows]), columns], axis=2)

    def _noise(self) -> Array:
        """Return random forces whose covariance is K0, summed from those of the cells."""
        body = self.body
        noise = np.zeros((body.mesh.fixed.size, _SKETCHES))
        for cells in body.batches(np.arange(len(body.moduli))):
            blocks = body.matrices(cells).stiffness() * body.moduli[cells, None, None]
            # A cell can move as a rigid body, so its matrix needs a nudge to have a root.
            roots = np.linalg.cholesky(blocks * (1 + 1e-9 * np.eye(blocks.shape[1])))
            draws = roots @ self._random.standard_normal((*blocks.shape[:2], _SKETCHES))
            places = body.unknowns(cells)[..., None] * _SKETCHES + np.arange(_SKETCHES)
            np.add.at(noise.ravel(), places.ravel(), draws.ravel())
        return np.asarray(noise[body.free])

    def _exact(self, ratios: Array, loads: Array) -> Array:
        self.full_solves += 1
        scaled = [ratio * zone for ratio, zone in zip(ratios, self._zones, strict=True)]
        return factorize(sum(scaled[1:], scaled[0]))(loads)

    def _ratios(self, moduli: Array) -> Array:
        given, zones = np.atleast_2d(moduli), self.body.mesh.zones
        if given.shape[1] != len(zones) or not (np.isfinite(given) & (given > 0)).all():
            raise ModelError(f"Give one positive modulus for each of: {', '.join(zones)}.")
        return np.asarray(given / self.body.materials.modulus)

    def scale(self, ratios: Array) -> Array:
        """Return what moduli in these `ratios` (..., zones) to the body's do to a stress probe."""
        zone = self._readout.stressed_zone
        return np.where(zone < 0, 1, ratios[..., zone])


def _worst(excess: Array, count: int) -> Indices:
    order = np.argsort(-excess)[:count]
    return order[excess[order] > 1]
