"""A calibration in the twin's terms: GPa, the sensors' units, and events."""

import io
import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import numpy as np

from damtwin.events.blobs import digest_of
from damtwin.events.catalog.base import DAM
from damtwin.events.catalog.materials import (
    Expectation,
    Interval,
    ModelUpdated,
    Moduli,
    Modulus,
    SensorUse,
    Shift,
    Softening,
)
from damtwin.events.catalog.results import Inputs
from damtwin.solver.inverse.calibrate import Calibration
from damtwin.solver.inverse.prior import Part
from damtwin.solver.mesh.elements import Array
from damtwin.twin import physics, times
from damtwin.twin.physics import GPA
from damtwin.twin.rules import watch
from damtwin.twin.state.material import Model
from damtwin.twin.studies.evidence import Evidence
from damtwin.twin.studies.model import Current
from damtwin.twin.times import DAY
from damtwin.twin.view import View

_EXPECTED_LEVELS = 61


def unmeasured(model: Model, zones: Iterable[str]) -> dict[str, Modulus]:
    """Return the moduli in force, for zones of which the readings say nothing."""
    doubt = "there are too few readings"
    return {zone: Modulus(modulus_gpa=model.moduli_gpa[zone], doubt=doubt) for zone in zones}


def known_steps(model: Model, evidence: Evidence) -> list[tuple[float, Part | int]]:
    """Return the day, and the part or the sensor's place, of each step of the last inversion."""
    if model.last is None:
        return []
    last, places = model.last.event, {each.id: n for n, each in enumerate(evidence.sensors)}
    steps: list[tuple[datetime, Part | int]] = [
        (each.time, Part(each.zone, None if each.section == DAM else each.section))
        for each in last.softenings
    ]
    steps += [(each.time, places[each.sensor]) for each in last.shifts if each.sensor in places]
    return [(times.instant(time) / DAY, what) for time, what in steps]


def successor(
    model: Current, found: Calibration, inputs: Inputs
) -> tuple[Array, ModelUpdated | None, bytes]:
    """Return the next model's element moduli, event and blob. Only identified zones change."""
    state, zones = model.view.state.model, list(found.bounds)
    sure = [zone for zone in zones if found.parts[Part(zone)].identified]
    if not sure:
        return model.body.moduli, None, b""
    changes = np.isin(model.mesh.zone, [model.mesh.zones.index(zone) for zone in sure])
    moduli = np.where(changes, found.moduli, model.body.moduli)
    sections = {
        section: state.sections.get(section, {}) | {z: m for z, m in by_zone.items() if z in sure}
        for section, by_zone in (state.sections | _moduli(found)).items()
    }
    means = state.moduli_gpa | {zone: sections[DAM][zone].modulus_gpa for zone in sure}
    multiplier = (
        moduli / GPA / np.array([means[zone] for zone in model.mesh.zones])[model.mesh.zone]
    )
    blob = _packed(found, moduli, multiplier)
    update = ModelUpdated(
        moduli_gpa=means,
        inputs=inputs,
        sections=sections,
        covariance={
            zone: {other: found.covariance[zones.index(zone), zones.index(other)] for other in sure}
            for zone in sure
        },
        uniform=np.allclose(multiplier, 1),
        blobs=(digest_of(blob),),
    )
    return moduli, update, blob


def details(model: Current, evidence: Evidence, found: Calibration) -> dict[str, Any]:
    """Return the fields of `InversionFinished` that say what was found."""
    fit, steps = found.fit, list(_steps(evidence, found))
    rests = fit.residuals(fit.posterior(fit.free(found.terms)).move)
    uses = {
        evidence.sensors[place].id: SensorUse(
            readings=len(one.days),
            spikes=len(one.spikes),
            rmse=np.std(one.rest(rests[place])) * evidence.factors[place],
        )
        for place, one in fit.series.items()
    }
    unused = [each.id for each in evidence.sensors if each.id not in uses]
    notes = [f"Too few readings, or frozen: {', '.join(unused)}."] * bool(unused)
    if fit.anchor.bench.finer is None:
        notes.append("The mesh cannot be refined here, so its own error is taken as 1%.")
    return {
        "sections": _moduli(found),
        "expansion": _expansion(model, found),
        "softenings": [step for step in steps if isinstance(step, Softening)],
        "shifts": [step for step in steps if isinstance(step, Shift)],
        "sensors": uses,
        "expected": dict(_expectations(model.view, evidence, found)),
        "notes": [*evidence.notes, *notes],
    }


def _moduli(found: Calibration) -> Moduli:
    moduli: Moduli = {}
    for part, each in found.parts.items():
        moduli.setdefault(part.section or DAM, {})[part.zone] = Modulus(
            modulus_gpa=each.value / GPA,
            low_gpa=each.low / GPA,
            high_gpa=each.high / GPA,
            doubt=each.doubt,
        )
    return moduli


def _packed(found: Calibration, moduli: Array, multiplier: Array) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(
        content,
        multiplier=multiplier,
        modulus_gpa=moduli / GPA,
        deviation=found.deviations.astype(np.float32),
        sensitivity=found.fit.anchor.sensitivity.astype(np.float32),
    )
    return content.getvalue()


def _expansion(model: Current, found: Calibration) -> dict[str, Interval]:
    factor, rock = found.zoned.thermal_factor, physics.rock_zones(model.structure)
    if factor is None or not factor.identified:
        return {}
    described = {name: zone.expansion for name, zone in model.structure.materials.items()}
    return {
        name: Interval(value=factor.value * each, low=factor.low * each, high=factor.high * each)
        for name, each in described.items()
        if name not in rock
    }


def _steps(evidence: Evidence, found: Calibration) -> Iterator[Softening | Shift]:
    for step, width in found.steps:
        time, sizes = (
            times.moment(int(round(step.day * DAY, -3))),
            step.size + np.r_[0, -width, width],
        )
        if step.part is not None:
            part = found.fit.anchor.prior.parts[step.part]
            value, high, low = (-math.expm1(size) for size in sizes)
            place = {"section": part.section or DAM, "zone": part.zone}
            yield Softening(value=value, low=low, high=high, time=time, **place)
        elif step.sensor is not None:
            value, low, high = sizes * evidence.factors[step.sensor]
            sensor = evidence.sensors[step.sensor].id
            yield Shift(value=value, low=low, high=high, time=time, sensor=sensor)


def _expectations(
    view: View, evidence: Evidence, found: Calibration
) -> Iterator[tuple[str, Expectation]]:
    fit, bench = found.fit, evidence.bench
    levels = np.linspace(bench.levels[0], bench.levels[-1], _EXPECTED_LEVELS)
    responses = bench.spline(levels) @ (fit.present() + fit.correction) * evidence.factors
    days = np.unique(np.concatenate([one.days for one in fit.series.values()]))
    terms = watch.terms(view, np.round(days * DAY).astype(np.int64))
    for place, rest in fit.residuals(np.zeros(len(fit.free()))).items():
        columns = terms[np.searchsorted(days, fit.series[place].days)]
        expected = watch.expect(
            columns, rest * evidence.factors[place], levels, responses[:, place]
        )
        yield evidence.sensors[place].id, expected
