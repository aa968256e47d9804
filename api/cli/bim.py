"""`damtwin bim positions`: the one way from a model into the description."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from damtwin.api.cli.options import JSON, SITE
from damtwin.api.cli.running import run
from damtwin.api.cli.show import show, warn
from damtwin.api.operations.bim import LINKS
from damtwin.api.site import Site
from damtwin.events.catalog.sensors import Point
from damtwin.twin.bim.queries import SAME_PLACE_M, LinksQuery, distance


@click.command(params=[SITE, JSON])
@click.option("--replace", is_flag=True, help="Also replace the positions that differ.")
def positions(replace: bool, site: Site, as_json: bool) -> None:
    """Copy the model's positions to the sensors in dam.toml that have none."""
    from damtwin.api import configuration
    from damtwin.twin.studies.bim import require_extra

    require_extra()
    modelled = {row["sensor"]: row["position"] for row in run(site, LINKS, LinksQuery())["sensors"]}
    sensors = configuration.read(site.description).sensors
    wanted, kept = {}, []
    for index, sensor in enumerate(sensors):
        position = modelled.get(sensor.id)
        differs = (distance(sensor.position, position) or 0) > SAME_PLACE_M
        if position and (not sensor.position or (differs and replace)):
            wanted[index] = position
        elif differs:
            kept.append(sensor.id)
    if wanted:
        _edit(site.description, wanted.items())
        warn("Look at the changes in dam.toml, then run `damtwin apply`.")
    if kept:
        warn(f"{len(kept)} positions differ from the model's, and were kept. See --replace.")
    rows = [
        {"sensor": sensors[index].id, "was": sensors[index].position, "position": position}
        for index, position in wanted.items()
    ]
    show({"written": rows, "kept": kept}, as_json)


def _edit(path: Path, wanted: Iterable[tuple[int, Point]]) -> None:
    """Set positions by the sensors' order, keeping the file's comments and layout."""
    import tomlkit

    document: Any = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    sensors = document[_spelt(document, "sensors")]
    for index, position in wanted:
        sensors[index][_spelt(sensors[index], "position")] = list(position)
    path = path.resolve()
    edited = Path(shutil.copy(path, path.with_name(f".{path.name}.new")))  # with its permissions
    edited.write_bytes(tomlkit.dumps(document).encode())
    edited.replace(path)


def _spelt(table: Iterable[str], key: str) -> str:
    return next((typed for typed in table if typed.lower() == key), key)
