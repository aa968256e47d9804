"""The state and the list of history chunks at one position, so that a restart skips replay."""

import numpy as np
import orjson

from damtwin.events import blobs
from damtwin.events.chain import Head
from damtwin.twin.readings.history import LAST_TIME, Channel
from damtwin.twin.state.dam import State

_FORMAT = 1


def encode(head: Head, state: State, channels: dict[str, Channel]) -> bytes:
    """Return the snapshot of a twin whose tails are all compacted."""
    about = {
        "format": [_FORMAT, *State.model_fields],
        "head": [head.position, head.hash.hex(), head.recorded],
        "chunks": {name: len(channel.chunks) for name, channel in channels.items()},
    }
    return blobs.from_arrays(
        {
            "about": np.frombuffer(orjson.dumps(about), np.uint8),
            "state": np.frombuffer(state.model_dump_json().encode(), np.uint8),
            "chunks": np.concatenate([Channel().chunks, *(c.chunks for c in channels.values())]),
        }
    )


def decode(snapshot: bytes) -> tuple[Head, State, dict[str, Channel]] | None:
    """Return what was encoded, or None if another version of damtwin encoded it."""
    try:
        arrays = blobs.to_arrays(snapshot)
        about = orjson.loads(arrays["about"].tobytes())
        state = State.model_validate_json(arrays["state"].tobytes())
    except (KeyError, ValueError):
        return None
    if about["format"] != [_FORMAT, *State.model_fields]:
        return None
    position, seal, recorded = about["head"]
    channels, start = {}, 0
    for name, count in about["chunks"].items():
        chunks, start = arrays["chunks"][start : start + count], start + count
        if count:
            channels[name] = Channel(chunks, last_time=int(chunks[-1, LAST_TIME]))
    return Head(position, bytes.fromhex(seal), recorded), state, channels
