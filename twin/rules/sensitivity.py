"""Asking for a sensitivity study, and recording what it found."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from damtwin.events.catalog.sensitivity import SensitivityStudied
from damtwin.twin.requests import Answer, Decision, Request
from damtwin.twin.view import View

_Length = Annotated[float, Field(gt=0, le=1e6)]


class Sensitivity(Request):
    """Find which parts of the dam matter to its modes and displacements, by varying its moduli."""

    samples: int | None = Field(None, ge=10, le=100_000)
    """How many fields to solve. Left out, it is 2,000, or 200 for over 1,000 elements."""
    cov: float = Field(0.1, ge=0, le=1)
    """The modulus's coefficient of variation, as a fraction."""
    correlation_length: _Length | None = None
    """In m. Left out, the elements are independent."""
    correlation_lengths: tuple[_Length, _Length, _Length] | None = None
    """In m along x, y and z, in place of one length."""
    covariance: Literal["squared_exponential", "exponential"] = "squared_exponential"
    """How the correlation falls with distance."""
    variance_share: float = Field(0.99, ge=0.5, le=1)
    """How much of each element's variance a correlated field keeps; 1 truncates nothing."""
    distribution: Literal["lognormal", "gaussian"] = "lognormal"
    """The distribution of each element's modulus."""
    zone: tuple[str, ...] = ()
    """Vary only this zone. Left out, all vary."""
    modes: int = Field(20, ge=1, le=100)
    """How many modes to study."""
    level: float | None = None
    """The reservoir's level in m. Left out, modes are dry and displacements are for a full one."""
    seed: int = Field(0, ge=0, lt=1 << 63)
    """The same seed gives the same study."""
    exact: bool = False
    """Solve every sample in full."""
    forest: int = Field(0, ge=0, le=100)
    """Also find the random-forest importance for this many of the lowest frequencies. Slow."""
    replications: int = Field(1, ge=1, le=100)
    """Run the study this many times on other samples, and report the scatter."""
    convergence: bool = False
    """Also fit to an eighth, a quarter and half of the samples."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.correlation_length and self.correlation_lengths:
            raise ValueError("give correlation_length or correlation_lengths, and not both")
        if self.covariance == "exponential" and not self.lengths:
            raise ValueError("a covariance needs a correlation_length; add one")
        return self

    @property
    def lengths(self) -> tuple[float, ...] | None:
        """The correlation lengths along x, y and z, if the field has any."""
        return (length,) * 3 if (length := self.correlation_length) else self.correlation_lengths


def decide_record(
    event: SensitivityStudied, blobs: Sequence[bytes], answer: Answer, view: View, now: int
) -> Decision:
    """Return the record of a study. It stands even if the model has moved on, and says so."""
    outdated = event.model_version != view.state.model.version
    return Decision([event], {"study": view.position + 1, "outdated": outdated} | answer, blobs)
