"""Command-line parameters, made from the fields of a request."""

import base64
import inspect
import tomllib
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from damtwin.api.failures import TooLarge
from damtwin.api.fields import Shape, alternatives, shape_of
from damtwin.api.operations.base import MEGABYTE
from damtwin.api.site import Site
from damtwin.events.catalog.base import Value
from damtwin.twin.errors import Refused

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
ANY_FILE = click.Path(dir_okay=False, path_type=Path)

SITE = click.Option(
    ["--site"],
    default=".",
    metavar="DIR",
    callback=lambda _context, _option, folder: Site(Path(folder)),
    help="The site's folder. Left out, it is the current one.",
)
JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document.")
OUTPUT = click.Option(["--output"], type=ANY_FILE, required=True, help="The file to write.")

_LARGEST_FILE = 64 * MEGABYTE
_METAVARS = {Shape.TUPLE: "A,B", Shape.TABLE: "TOML", Shape.PAIRS: "NAME=VALUE", Shape.FILE: "FILE"}
_WORDS = {float: "NUMBER", int: "N", datetime: "TIME"}


def parameters(
    request: type[Value], arguments: Sequence[str] = (), without: Collection[str] = ()
) -> list[click.Parameter]:
    """Return an argument or an option for each field, those of the class itself first."""
    own = [name for base in request.__mro__ for name in inspect.get_annotations(base)]
    names = dict.fromkeys(name for name in (*arguments, *own) if name in request.model_fields)
    return [
        _parameter(name, request.model_fields[name], name in arguments)
        for name in names
        if name not in without
    ]


def fields_of(request: type[Value], typed: dict[str, Any]) -> dict[str, Any]:
    """Return what was typed as the request's fields. Pydantic does the rest."""
    fields = {}
    for name, value in typed.items():
        if value is not None and value != ():
            field = request.model_fields[name]
            shape, repeats = shape_of(field.annotation)
            items = [_item(shape, name, each) for each in (value if repeats else [value])]
            fields[field.alias or name] = (
                dict(items) if shape is Shape.PAIRS else items if repeats else items[0]
            )
    return fields


def _parameter(name: str, field: FieldInfo, positional: bool) -> click.Parameter:
    shape, repeats = shape_of(field.annotation)
    kind = EXISTING_FILE if shape is Shape.FILE else str
    if positional:
        nargs = -1 if repeats else 1
        return click.Argument([name], type=kind, nargs=nargs, required=field.is_required())
    option = "--" + (field.alias or name).replace("_", "-")
    text = " ".join((field.description or "").split())
    if shape is Shape.FLAG:
        switch = f"{option}/--no-{option[2:]}" if field.default is not False else option
        return click.Option([switch, name], is_flag=True, default=None, help=text)
    if isinstance(field.default, int | float | str) and field.default != "":
        text += f" [default: {field.default}]"
    return click.Option(
        [option, name],
        type=kind,
        metavar=_METAVARS.get(shape) or _word(field.annotation),
        multiple=repeats,
        required=field.is_required(),
        help=text + " Can be repeated." * repeats,
    )


def _word(annotation: Any) -> str:
    kinds = list(alternatives(annotation))
    if get_origin(kinds[0]) is Literal:
        return f"[{'|'.join(map(str, get_args(kinds[0])))}]"
    return "|".join(_WORDS.get(kind, "TEXT") for kind in kinds)


def _item(shape: Shape, name: str, typed: Any) -> Any:
    match shape:
        case Shape.FILE if typed.stat().st_size > _LARGEST_FILE:
            raise TooLarge(f"{typed} is over the limit of {_LARGEST_FILE // MEGABYTE} MB.")
        case Shape.FILE:
            return base64.b64encode(typed.read_bytes())
        case Shape.TUPLE:
            return typed.strip("[]() ").split(",")
        case Shape.PAIRS if "=" not in typed:
            raise Refused(f"--{name} takes NAME=VALUE, not {typed!r}.")
        case Shape.PAIRS:
            return [part.strip() for part in typed.rsplit("=", 1)]
        case Shape.TABLE:
            inline = typed if typed.lstrip().startswith("{") else f"{{{typed}}}"
            try:
                return tomllib.loads(f"table = {inline}")["table"]
            except tomllib.TOMLDecodeError:
                example = "'kind = \"linear\", gain = 2'"
                raise Refused(f"--{name} takes keys as in dam.toml, such as {example}.") from None
    return typed
