"""The material model: the modulus of each zone, and where it comes from."""

from typing import Any

from damtwin.events.catalog.base import DAM
from damtwin.events.catalog.materials import ModelUpdated
from damtwin.events.catalog.site import StructureDescribed
from damtwin.events.codec import Record
from damtwin.twin.state.result import Result

KINDS = (ModelUpdated,)
"""The kinds that change it, besides a new structure. Each counts from when it is recorded."""


class Model(Result):
    """The material model in force."""

    version: int = 0
    moduli_gpa: dict[str, float] = {}
    multiplier: str | None = None
    """The digest of an .npz blob whose array "multiplier" scales the modulus of each element."""

    def about(self) -> dict[str, Any]:
        """Return what the state shows of the model as a whole."""
        return {"version": self.version, "outdated": self.outdated}

    def materials(self, volumes: dict[str, dict[str, float]], section: str) -> dict[str, Any]:
        """Return a section's zones. A section that the geometry lacks has the whole dam's."""
        zones = volumes.get(section) or volumes.get(DAM, {})
        return {zone: {"modulus_gpa": self.moduli_gpa[zone]} for zone in zones}


def evolve(model: Model, record: Record) -> Model:
    """Return `model` as it stands after the event."""
    step = {"position": record.position, "version": model.version + 1}
    match event := record.event:
        case StructureDescribed() if event.keeps_model:
            return model.model_copy(update=step)
        case StructureDescribed():
            zones = event.structure.materials.items() if event.structure else ()
            moduli = {name: zone.modulus_gpa for name, zone in zones}
            return Model().model_copy(update=step | {"moduli_gpa": moduli})
        case ModelUpdated():
            found = {"moduli_gpa": event.moduli_gpa, "inputs": event.inputs, "outdated": False}
            return model.model_copy(update=step | found)
    return model
