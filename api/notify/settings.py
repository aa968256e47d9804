"""The `[notify]` table of `dam.toml`: whom to tell, and of what. None of it enters the log."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from damtwin.events.catalog.alarms import Concern, Severity
from damtwin.events.catalog.base import Name, Value
from damtwin.events.catalog.site import Role

_ONE_OR_MORE = BeforeValidator(lambda typed: [typed] if isinstance(typed, str | dict) else typed)


class Contact(Value):
    """A person or a channel. One that is a `user` has that user's role and department."""

    name: Name
    url_env: Name | None = None
    url_file: Name | None = None
    user: Name | None = None
    role: Role | None = None
    department: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_secret(cls, table: object) -> object:
        if isinstance(table, dict) and "url" in table:
            raise ValueError("an address may hold a password; name it with url_env or url_file")
        return table

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.url_env is None) == (self.url_file is None):
            raise ValueError("give either url_env or url_file")
        if self.user and (self.role or self.department):
            raise ValueError("a user has a role and a department already; remove them here")
        return self


class Route(Value):
    """Which alarms go to which contacts. A list that is left out narrows nothing."""

    severity: Severity = "warning"
    concerns: Annotated[tuple[Concern, ...], _ONE_OR_MORE] = ()
    sections: Annotated[tuple[Name, ...], _ONE_OR_MORE] = ()
    escalated: bool = False
    departments: Annotated[tuple[Name, ...], _ONE_OR_MORE] = ()
    roles: Annotated[tuple[Role, ...], _ONE_OR_MORE] = ()
    contacts: Annotated[tuple[Name, ...], _ONE_OR_MORE] = ()


class Notify(Value):
    """Without routes, every contact is told of everything."""

    contacts: Annotated[tuple[Contact, ...], _ONE_OR_MORE] = ()
    routes: Annotated[tuple[Route, ...], _ONE_OR_MORE] = ()

    @model_validator(mode="after")
    def _named(self) -> Self:
        names = [contact.name for contact in self.contacts]
        for name in (*names, *(name for route in self.routes for name in route.contacts)):
            if names.count(name) != 1:
                raise ValueError(f"exactly one contact must have the name {name!r}")
        return self
