"""The link to a building information model."""

from damtwin.api.operations.base import Operation

OPERATIONS: tuple[Operation, ...] = ()
