"""Fitting and using the behaviour models."""

from damtwin.api.operations.base import Due, Operation

OPERATIONS: tuple[Operation, ...] = ()
DUE: tuple[Due, ...] = ()
