"""The maps of a study over the whole mesh, and the advice that follows from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from damtwin.events.catalog.sensitivity import Place, Region, Response
from damtwin.solver.fe.integration import volumes
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.uncertainty import advice, forest
from damtwin.solver.uncertainty.fields import RandomField
from damtwin.solver.uncertainty.indices import Attribution, spearman
from damtwin.solver.uncertainty.problem import Problem
from damtwin.solver.uncertainty.sampling import Runner
from damtwin.solver.uncertainty.surrogates import Design, Surrogate

_REGION_RADIUS = 0.1
"""As a share of the diagonal of the dam's body."""


@dataclass(frozen=True, eq=False)
class Maps:
    """A map has a row for each surrogate, NaN unless that is good, and a last one for overall."""

    problem: Problem
    field: RandomField
    design: Design
    fits: Sequence[Surrogate]

    def arrays(self, forests: int, seed: int, runner: Runner) -> dict[str, Array]:
        """Return the maps by name. The forest's cover the lowest `forests` frequencies."""
        mesh, cells = self.problem.body.mesh, self.problem.cells
        found = self._sobol("", np.arange(len(cells)), len(cells))
        # Overlapping indices are scaled to a sum of 1, so that each response counts alike.
        first = found["sobol_first"][self._main]
        found["sobol_first"][-1] = _mean(first / first.sum(axis=1, keepdims=True))
        found |= self._from_samples(min(forests, self.problem.count), seed, runner)
        whole = {}
        for name, varied in found.items():
            whole[name] = 0 * varied[:, :1] + np.zeros(len(mesh.cells), np.float32)
            whole[name][:, cells] = varied
        sections = self._sobol("sections.", mesh.section[cells], len(mesh.sections))
        return whole | sections | self._sobol("zones.", mesh.zone[cells], len(mesh.zones))

    def regions(self, first: Array, responses: Sequence[Response]) -> Iterator[Region]:
        """Yield the regions that hold most of the overall map, given the `first`-order maps."""
        if not self._main:
            return
        shares = first[self._main] / first[self._main].sum(axis=1, keepdims=True)
        for centre, members in advice.regions(
            self.problem.body.mesh.centres, first[-1], self._radius
        ):
            served = np.argsort(-shares[:, members].sum(axis=1))[:3]
            yield Region(
                **self._place(centre, first[-1, members].sum()),
                radius=self._radius,
                elements=len(members),
                matters_most_to=tuple(responses[self._main[row]].name for row in served),
            )

    def next_sensors(self) -> Iterator[Place]:
        """Yield where a measured modulus would add most to what the displacement sensors tell."""
        if not self._main:
            return
        fits, cells = [self.fits[row] for row in self._main], self.problem.cells
        linear = np.array([fit.chaos.linear / fit.chaos.variance**0.5 for fit in fits])
        measured = linear[[fit.output.quantity == "displacement" for fit in fits]]
        centres = self.problem.body.mesh.centres[cells]
        for cell, share in advice.placements(self.field, linear, measured, centres, self._radius):
            yield Place(**self._place(cells[cell], share))

    @cached_property
    def _good(self) -> list[int]:
        return [row for row, fit in enumerate(self.fits) if fit.quality == "good"]

    @cached_property
    def _main(self) -> list[int]:
        """The rows that make the overall map: those of what a dam's instruments measure."""
        measurable = ("frequency", "displacement")
        return [row for row in self._good if self.fits[row].output.quantity in measurable]

    @cached_property
    def _radius(self) -> float:
        body = self.problem.body
        heavy = body.mesh.nodes[body.nodal_mass[:, 0] != 0]
        return _REGION_RADIUS * float(np.linalg.norm(np.ptp(heavy, axis=0)))

    @cached_property
    def _volumes(self) -> Array:
        return np.asarray(volumes(self.problem.body.mesh)[self.problem.cells])

    def _blank(self, columns: int) -> Array:
        return np.full((len(self.fits) + 1, columns), np.nan, np.float32)

    def _sobol(self, prefix: str, groups: Indices, count: int) -> dict[str, Array]:
        first, total = self._blank(count), self._blank(count)
        attribution = Attribution(self.field, groups, count, self._volumes)
        for row in self._good:
            first[row], total[row] = attribution(self.fits[row].chaos)
        first[-1], total[-1] = _mean(first[self._main]), _mean(total[self._main])
        return {f"{prefix}sobol_first": first, f"{prefix}sobol_total": total}

    def _from_samples(self, forests: int, seed: int, runner: Runner) -> dict[str, Array]:
        inputs = self.field.multipliers(self.design.variables[: self.design.training])
        values = np.array([fit.output.values[: len(inputs)] for fit in self.fits])
        ranks, trees = self._blank(inputs.shape[1]), self._blank(inputs.shape[1])
        ranks[self._good] = spearman(inputs, values[self._good].T)
        for row in filter(self._good.__contains__, range(forests)):
            stage = runner.part(row / forests, (row + 1) / forests)
            trees[row] = forest.importance(inputs, values[row], seed, stage)
        return {"spearman": ranks, "forest": trees}

    def _place(self, cell: int, share: float) -> dict[str, Any]:
        mesh, position = self.problem.body.mesh, np.zeros(3)
        position[mesh.axes] = mesh.centres[cell]
        return {
            "element": int(cell),
            "position": tuple(position.round(2).tolist()),
            "zone": mesh.zones[mesh.zone[cell]],
            "section": mesh.sections[mesh.section[cell]] if mesh.section[cell] >= 0 else None,
            "share": float(share),
        }


def _mean(rows: Array) -> Array | float:
    return np.asarray(rows.mean(axis=0)) if len(rows) else np.nan
