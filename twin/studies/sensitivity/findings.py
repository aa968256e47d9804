"""What a study found, in the words of its event and of its answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from damtwin.events.catalog.sensitivity import Response, Scatter, SensitivityStudied
from damtwin.events.catalog.sensors import Sensor
from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.indices import agreement
from damtwin.solver.uncertainty.sampling import TOLERANCE, Sampled
from damtwin.solver.uncertainty.surrogates import POOR, Surrogate
from damtwin.twin.queries.sensitivity import listed
from damtwin.twin.requests import Answer
from damtwin.twin.studies.sensitivity.maps import Maps

_UNITS = {"frequency": "Hz", "effective_mass": "kg", "participation": "kg^0.5"}
_COMPARED = (("sobol_first", "spearman"), ("forest", "sobol_first"), ("forest", "spearman"))


@dataclass(frozen=True)
class Findings:
    """All that was computed. The last two are empty unless they were asked for."""

    sensors: Sequence[Sensor]
    sampled: Sampled
    maps: Maps
    arrays: Mapping[str, Array]
    convergence: Mapping[int, Sequence[float]]
    replications: Mapping[str, Array]

    def responses(self) -> tuple[Response, ...]:
        """Return the summary of each surrogate."""
        return tuple(
            Response(
                **self._identity(fit),
                mean=fit.moments[0],
                std=fit.moments[1],
                quality=fit.quality,
                loo_error=fit.chaos.loo_error,
                validation_error=fit.validation_error,
                sampling_error=fit.output.sampling_error,
                degree=fit.chaos.terms.degree,
                terms=len(fit.chaos.terms),
                agreement=self._agreement(row),
                convergence={size: errors[row] for size, errors in self.convergence.items()},
                replications=self._scatter(row),
            )
            for row, fit in enumerate(self.maps.fits)
        )

    def notes(self, responses: Sequence[Response]) -> Iterator[str]:
        """Yield what a reader must know before trusting the maps."""
        for name, error in self.sampled.rejected.items():
            yield (
                f"Sampling by {name} missed by {error:.1%} of a standard deviation, and "
                f"{TOLERANCE:.0%} is allowed, so a more exact method was used."
            )
        if self.maps.field.is_independent:
            yield (
                "The elements are independent, so a large one counts for more, and the scatter "
                "depends on the mesh. A correlation length removes both effects."
            )
        else:
            yield (
                "The field is correlated, so an element's index is the share of the variance that "
                "knowing its modulus would explain. These overlap, and have no total index."
            )
        if poor := [each for each in responses if each.quality == "poor"]:
            yield (
                f"No map is given where the surrogate misses over {POOR:.0%} of the variance: "
                f"{_names(poor)}. {self._remedy(poor)}"
            )
        if constant := [each for each in responses if each.quality == "constant"]:
            yield f"These do not vary, so nothing is ranked for them: {_names(constant)}."

    def _remedy(self, poor: Sequence[Response]) -> str:
        needed = 4 * self.maps.field.variables
        crossing = "No polynomial follows modes of nearly the same frequency, which mix."
        if self.maps.design.training >= needed or not any(each.direction for each in poor):
            return crossing
        return (
            f"Effective masses and participation factors need about {needed} samples here, or "
            f"fewer variables: a longer correlation length, or one zone. {crossing}"
        )

    def _identity(self, fit: Surrogate) -> Answer:
        quantity, number, axis = fit.output.quantity, fit.output.number, fit.output.axis
        if quantity == "displacement":
            sensor = self.sensors[number]
            about: Answer = {"sensor": sensor.id, "unit": sensor.unit}
        else:
            about = {"mode": number + 1, "unit": _UNITS[quantity]}
        name = f"{quantity}_{about.get('mode') or about['sensor']}"
        direction = None if axis is None else "xyz"[axis]
        return about | {"name": name, "quantity": quantity, "direction": direction}

    def _agreement(self, row: int) -> dict[str, float]:
        maps = {
            name: self.arrays[name][row, self.maps.problem.cells]
            for name in ("sobol_first", "spearman", "forest")
        }
        return {
            f"{first}/{second}": agreement(maps[first], maps[second])
            for first, second in _COMPARED
            if not np.isnan(maps[first] + maps[second]).any()
        }

    def _scatter(self, row: int) -> dict[str, Scatter]:
        """Return the figures' scatter. For a map it is that of its highest element."""
        found = {}
        for name, figures in self.replications.items():
            values = figures[:, row].reshape(len(figures), -1)
            values = values[:, values.mean(axis=0).argmax()]
            if name != "sobol_first" or self.maps.fits[row].quality == "good":
                found[name] = Scatter(mean=float(values.mean()), std=float(values.std(ddof=1)))
        return found


def answer_of(study: SensitivityStudied, arrays: Mapping[str, Array]) -> Answer:
    """Return the study with its responses by quantity, each with its Sobol maps."""
    shown = {
        "elements",
        "variables",
        "method",
        "sampling_error",
        "regions",
        "next_sensors",
        "notes",
    }
    answer: Answer = {"samples": study.settings["samples"]}
    answer |= {quantity: [] for quantity in (*_UNITS, "displacement")}
    for row, response in enumerate(study.responses):
        maps = {name: listed(arrays[name][row]) for name in ("sobol_first", "sobol_total")}
        summary = response.model_dump(mode="json", exclude={"quantity"}, exclude_defaults=True)
        answer[response.quantity].append(summary | maps)
    return answer | study.model_dump(mode="json", include=shown)


def _names(responses: Sequence[Response]) -> str:
    more = f" and {len(responses) - 8} more" if len(responses) > 8 else ""
    return ", ".join(each.name for each in responses[:8]) + more
