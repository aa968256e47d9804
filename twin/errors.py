"""Why the twin declines a command or a question."""

from collections.abc import Collection
from difflib import get_close_matches


class Refused(Exception):
    """The request cannot be honoured. The message names the cause and, if any, the remedy."""


class NotFound(Refused):
    """The request names something that the twin does not have."""


def not_found(what: str, name: str, known: Collection[str]) -> NotFound:
    """Return the refusal for an unknown name, with the names that were probably meant."""
    typed = name[:200].casefold()
    folded = {other.casefold(): other for other in known}
    close = [folded[match] for match in get_close_matches(typed, folded)]
    close = close[:1] if typed in folded else close
    listed = ", ".join(list(known)[:12]) + (", ..." if len(known) > 12 else "")
    hint = f"Did you mean {' or '.join(close)}?" if close else f"There are: {listed or 'none'}."
    return NotFound(f"There is no {what} {name[:200]!r}. {hint}")
