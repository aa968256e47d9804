"""A recorded study as a file."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from damtwin.events.blobs import to_arrays
from damtwin.solver.mesh.vtu import write_vtu
from damtwin.twin.progress import Progress
from damtwin.twin.queries.sensitivity import INDICES, OVERALL, ExportMaps
from damtwin.twin.requests import Answer
from damtwin.twin.studies.model import current
from damtwin.twin.studies.sensitivity.plots import Plots
from damtwin.twin.view import View


def export(view: View, request: ExportMaps, progress: Progress) -> Answer:
    """Return the file as `content`. It shows the mesh that was studied, whatever came after."""
    position, study = request.find(view)
    mesh, arrays = (
        current(view.twin.view(known=study.basis)).mesh,
        to_arrays(view.blob(study.blobs[0])),
    )
    names = [*(response.name for response in study.responses), OVERALL]
    maps = {
        index: {name: row for name, row in zip(names, rows, strict=True) if np.isfinite(row).any()}
        for index, rows in arrays.items()
    }
    if request.format != "vtu":
        dam = view.state.name + " (simulated)" * view.state.simulated
        page = Plots(study, mesh, maps).page(f"{dam}: sensitivity study {position}")
        return {
            "study": position,
            "media_type": "text/html; charset=utf-8",
            "content": page.encode(),
        }
    with TemporaryDirectory() as folder:
        fields = {f"{name} {index}": row for index in INDICES for name, row in maps[index].items()}
        write_vtu(path := Path(folder, "maps.vtu"), mesh, elemental=fields)
        return {"study": position, "media_type": "application/xml", "content": path.read_bytes()}
