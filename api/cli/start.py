"""The entry point. It imports nothing until it is called, since each worker process loads it."""

import gc


def main() -> None:
    """Load the command line, and run it."""
    gc.disable()  # imports make no garbage, and looking for some is a fifth of the start-up
    from damtwin.api.cli.main import main as run

    gc.freeze()
    gc.enable()
    run()
