"""All operations, by name."""

from damtwin.api.operations import (
    audit,
    behaviour,
    history,
    inversion,
    jobs,
    mechanics,
    readings,
    sensitivity,
    site,
)
from damtwin.api.operations.base import Due, Operation

_AREAS = (site, readings, history, behaviour, mechanics, inversion, sensitivity, audit)
_ALL = [operation for area in _AREAS for operation in area.OPERATIONS]
_ALL += jobs.operations({operation.name: operation for operation in _ALL if operation.is_job})

OPERATIONS: dict[str, Operation] = {operation.name: operation for operation in _ALL}
DUE: tuple[Due, ...] = (*behaviour.DUE, *inversion.DUE)
