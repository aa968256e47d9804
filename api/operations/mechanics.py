"""Questions to the finite-element model."""

from damtwin.api.operations.base import Operation

OPERATIONS: tuple[Operation, ...] = ()
