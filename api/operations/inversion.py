"""Keeping the moduli in step with the readings."""

from damtwin.api.operations.base import Due, Operation

OPERATIONS: tuple[Operation, ...] = ()
DUE: tuple[Due, ...] = ()
