"""Data for plots, and the periodic report."""

from damtwin.api.operations.base import Operation

OPERATIONS: tuple[Operation, ...] = ()
