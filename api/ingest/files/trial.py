"""A first reading in a process of its own: a damaged file can make a Rust loader abort."""

import os
import subprocess
import sys
from pathlib import Path

from damtwin.twin.errors import Refused

_PATIENCE_S = 300
_PROLOGUE = """
import sys
if sys.platform == "linux":
    import resource
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (min({0}, hard % 2**64), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
path = sys.argv[1]
"""


def try_apart(code: str, path: Path, gigabytes: int, refusal: str) -> None:
    """Run Python code that reads `path` within so much memory, and refuse the file if it fails."""
    script = _PROLOGUE.format(gigabytes << 30) + code
    command = [sys.executable, "-P", "-c", script, str(path.absolute())]
    small = os.environ | {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=_PATIENCE_S, env=small)
    except subprocess.SubprocessError as error:
        raise Refused(refusal) from error
