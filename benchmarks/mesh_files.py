"""The time to import and check about 200,000 linear tetrahedra, beside meshio's bare reading.

python benchmarks/mesh_files.py
"""

import tempfile
from functools import partial
from pathlib import Path

import meshio
import numpy as np
import skfem
from mechanics import timed

from damtwin.solver.mesh.files import read_mesh

if __name__ == "__main__":
    cube = skfem.MeshTet.init_tensor(*[np.linspace(0, 100, 33)] * 3)
    base = {"FIXED": np.flatnonzero(cube.p[2] == 0)}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("dam.inp", "dam.vtu"):
            path = Path(folder, name)
            meshio.Mesh(cube.p.T, [("tetra", cube.t.T)], point_sets=dict(base)).write(path)
            path.write_bytes(path.read_bytes().replace(b"C3D4H", b"C3D4"))
            read = partial(read_mesh, name, path.read_bytes(), zones=["concrete"], fixed="fixed")
            ours, bare = timed(read)[0], timed(partial(meshio.read, path))[0]
            print(f"{name}, {cube.nelements:,} cells: {ours:.2f} s; meshio unchecked {bare:.2f} s")
