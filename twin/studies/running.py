"""Starting a study by name, so that only the process that runs it imports the solvers."""

import pkgutil

from damtwin.twin.progress import Progress
from damtwin.twin.replay import Twin
from damtwin.twin.requests import Answer, Decide, Query, Request


def run_study(twin: Twin, target: str, request: Request, progress: Progress) -> Answer | Decide:
    """Run the function `module:name` on the view that the request asks for."""
    view = request.view(twin) if isinstance(request, Query) else twin.view()
    found: Answer | Decide = pkgutil.resolve_name(target)(view, request, progress)
    return found
