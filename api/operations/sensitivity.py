"""Which parts of the dam matter."""

from damtwin.api.operations.base import Operation

OPERATIONS: tuple[Operation, ...] = ()
