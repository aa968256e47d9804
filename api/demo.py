"""A throw-away site for the simulated dam, and the logger that feeds it."""

import asyncio
from collections.abc import Callable
from functools import partial

import tomli_w

from damtwin.api.local import Local
from damtwin.api.operations.base import Call
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.service import Service
from damtwin.api.site import Site
from damtwin.events.database import Database
from damtwin.twin import times
from damtwin.twin.batch import RecordReadings
from damtwin.twin.requests import Answer
from damtwin.twin.rules.materials import ApproveReference, decide_reference
from damtwin.twin.simulation.dam import description
from damtwin.twin.simulation.story import Story
from damtwin.twin.simulation.truth import SOFTENING

_ACTOR = "demo:"
_SOURCE = "simulation"
_SCAN_S = 1
_SOUND_SCANS = 10


def build(site: Site) -> tuple[Story, str]:
    """Describe the dam, store its history and fit its predictors. Return an admin's token too."""
    story, dam = Story(times.now()), description()
    keys = dam.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    site.description.write_text(tomli_w.dumps(keys), encoding="utf-8")
    with Local(Database(site.url)) as host:
        host.database.claim()

        def run(name: str, /, **fields: object) -> Answer:
            operation = OPERATIONS[name]
            return operation.run(Call(host, _ACTOR), operation.request.model_validate(fields))

        run("apply", description=dam)
        host.pen.record([RecordReadings(story.history(), _ACTOR, _SOURCE)])
        run("fit", model="hst")
        return story, run("users.add", name="visitor", role="admin")["token"]


async def feed(service: Service, story: Story, say: Callable[[str], None]) -> None:
    """Send a scan each second, for ever. Once the twin is calibrated, a block softens."""
    async with asyncio.TaskGroup() as group:
        group.create_task(_soften(service, story, say))
        while True:
            await service.runtime.record(RecordReadings(story.scan(times.now()), _ACTOR, _SOURCE))
            await asyncio.sleep(_SCAN_S)


async def _soften(service: Service, story: Story, say: Callable[[str], None]) -> None:
    await _until(
        lambda: bool(service.twin.state.model.inputs and not service.twin.state.model.outdated)
    )
    moduli = service.twin.state.model.moduli_gpa.items()
    say(f"An inversion found {', '.join(f'{zone} {gpa:.1f} GPa' for zone, gpa in moduli)}.")
    approval = ApproveReference(reason="The first calibration of the simulated dam.")
    await service.runtime.execute(partial(decide_reference, approval), _ACTOR)
    await asyncio.sleep(_SOUND_SCANS * _SCAN_S)
    block = await asyncio.to_thread(story.soften)
    say(f"Block {block} now loses {SOFTENING:.0%} of its stiffness. The twin is not told.")
    await _until(lambda: bool(service.twin.state.model.losses()))
    for loss in service.twin.state.model.losses().values():
        say(f"The twin has noticed. {loss.message}")


async def _until(is_so: Callable[[], bool]) -> None:
    while not is_so():
        await asyncio.sleep(_SCAN_S / 4)
