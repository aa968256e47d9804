"""`apply` builds the mesh once, to check the sensors against it and to measure its zones."""

from functools import partial

from damtwin.events.blobs import digest_of
from damtwin.events.catalog.structure import MeshGeometry
from damtwin.twin.errors import Refused
from damtwin.twin.progress import Progress
from damtwin.twin.requests import Decide
from damtwin.twin.rules.site import Apply, decide_apply
from damtwin.twin.view import View


def apply(view: View, request: Apply, progress: Progress) -> Decide:
    """Return the command that records the description."""
    description = request.description
    if isinstance(description.geometry, MeshGeometry):
        if request.mesh is None:
            raise Refused(f"The geometry names {description.geometry.file}; send it as `mesh`.")
        geometry = description.geometry.model_copy(update={"digest": digest_of(request.mesh)})
        description = description.model_copy(update={"geometry": geometry})
        request = request.model_copy(update={"description": description})
    elif request.mesh is not None:
        raise Refused('A mesh file needs a geometry with kind = "mesh".')
    if (structure := description.structure) is None:
        return partial(decide_apply, request, {})
    from damtwin.twin.physics import survey

    return partial(decide_apply, request, survey(structure, description.sensors, request.mesh))
