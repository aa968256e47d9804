"""Why the twin declines a command or a question."""


class Refused(Exception):
    """The request cannot be honoured. The message names the cause and, if any, the remedy."""


class NotFound(Refused):
    """The request names something that the twin does not have."""
