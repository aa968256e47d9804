"""A gravity dam of six blocks, 112 m high, as its engineer would describe it."""

from collections.abc import Iterator
from typing import Any

from damtwin.twin.description import Description

BLOCKS = ("B1", "B2", "B3", "B4", "B5", "B6")
BLOCK_LENGTH = 33
OUTLINE = ((0, 0), (88, 0), (10, 98), (10, 112), (0, 112))


def description() -> Description:
    """Return the dam. Its moduli are design values, which the true ones differ from."""
    geometry = {
        "kind": "gravity",
        "outline": OUTLINE,
        "blocks": [{"name": name, "length": BLOCK_LENGTH} for name in BLOCKS],
    }
    materials = {
        "concrete": {"modulus_gpa": 30, "modulus_bounds_gpa": (18, 45)},
        "rock": {"modulus_gpa": 15, "poisson": 0.25, "modulus_bounds_gpa": (6, 30)},
    }
    return Description.model_validate(
        {
            "name": "Simulated gravity dam",
            "simulated": True,
            "geometry": geometry,
            "materials": materials,
            "drains": {"distance": 8, "effectiveness": 0.6},
            "stability": {"friction_degrees": 48, "cohesion_kpa": 900},
            "sensors": [*_loads(), *_pendulums(), *_others()],
        }
    )


def _loads() -> Iterator[dict[str, Any]]:
    limits = {"high": 110, "high_high": 111.5, "deadband": 0.1}
    yield {"id": "Level", "kind": "reservoir_level", "unit": "m", "limits": limits}
    yield {"id": "Air", "kind": "air_temperature", "unit": "degC"}
    yield {"id": "Water", "kind": "water_temperature", "unit": "degC"}


def _pendulums() -> Iterator[dict[str, Any]]:
    """Yield a hanging pendulum with two stations in each block, and two anchored in the rock."""
    stations = [(block, "crest", 112, 0, 16) for block in BLOCKS]
    stations += [(block, "middle", 60, 0, 9) for block in BLOCKS]
    stations += [(block, "rock", 6, -50, 5) for block in ("B2", "B5")]
    for block, name, top, foot, high in stations:
        yield _sensor(f"PL-{block}-{name}", "displacement", "mm", block, 4, top) | {
            "reference": (4, _middle(block), foot),
            "direction": (1, 0, 0),
            "limits": {"high": high, "high_high": 1.25 * high, "deadband": 0.2},
        }


def _others() -> Iterator[dict[str, Any]]:
    for block in ("B2", "B5"):
        for name, x, high in (("drains", 12, 50), ("toe", 60, 25)):
            sensor = _sensor(f"PZ-{block}-{name}", "piezometric_level", "m", block, x, -2)
            yield sensor | {"limits": {"high": high, "high_high": 1.2 * high, "deadband": 0.5}}
    yield _sensor("T-B3-face", "temperature", "degC", "B3", 1, 105)
    yield _sensor("T-B3-core", "temperature", "degC", "B3", 6, 95)


def _sensor(name: str, kind: str, unit: str, block: str, x: float, z: float) -> dict[str, Any]:
    position = (x, _middle(block), z)
    return {"id": name, "kind": kind, "unit": unit, "section": block, "position": position}


def _middle(block: str) -> float:
    return (BLOCKS.index(block) + 0.5) * BLOCK_LENGTH
