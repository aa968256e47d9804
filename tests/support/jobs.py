"""A job that does as a folder's files tell it. Run as a module, this is `damtwin` with that job."""

import os
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from damtwin.api.operations.registry import OPERATIONS
from damtwin.events.catalog.site import NoteWritten
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Decision

SECTION = """
[geometry]
kind = "section"
outline = [[0, 0], [70, 0], [14.8, 103], [0, 103]]

[materials.concrete]
modulus_gpa = 31
poisson = 0.2
density = 2643
"""
FIT = replace(OPERATIONS["fit"], target="support.jobs:study")


def study(view, request, progress):
    """Count the attempt, report half the work, and wait to be told how to end."""
    folder = Path(os.environ["TEST_JOB_FOLDER"])
    (folder / f"attempt-{os.getpid()}-{time.time_ns()}").touch()
    progress(1, 2)
    while not (orders := [path.suffix for path in folder.glob("order.*")]):
        time.sleep(0.01)
    if orders == [".refuse"]:
        raise Refused("Too few readings.")
    if orders == [".kill-server"]:
        os.kill(os.getppid(), signal.SIGKILL)
    if orders != [".finish"]:
        os._exit(1)
    return partial(decide, "Done.")


def decide(text, view, now):
    return Decision([NoteWritten(time=times.moment(now), text=text)], {"text": text})


if __name__ == "__main__":
    from damtwin.api.cli.main import main

    OPERATIONS["fit"] = FIT
    main()
