"""What can go wrong with the store."""


class StoreError(Exception):
    """The log cannot be read or written. The message is written for the user."""


class Unavailable(StoreError):
    """The database failed or is out of reach. Trying again later is safe."""


class WriterBusy(StoreError):
    """Another process holds the right to write."""


class BrokenLog(StoreError):
    """The log is not as it was written, from `position` on."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position = position
        self.problem = problem

    def __str__(self) -> str:
        return f"The log is broken at position {self.position}: {self.problem}."


class DerivedDataLost(StoreError):
    """A snapshot or a history chunk is missing or corrupt. Replaying the log restores it."""
