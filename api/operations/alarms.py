"""Alarms and their life cycle."""

from damtwin.api.operations.base import Operation

OPERATIONS: tuple[Operation, ...] = ()
