"""Repeats the two cases of "An RF-PCE Hybrid Surrogate Model for Sensitivity Analysis of Dams".

    python examples/random-fields/run.py symmetric FOLDER
    python examples/random-fields/run.py unsymmetric FOLDER

The paper gives no geometry, so these arches are invented, and the second has 320 elements for its
316. The materials and the numbers of samples are the paper's. The site, maps.html and maps.vtu are
left in FOLDER, which must be new.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np

SAMPLES = {"symmetric": 800, "unsymmetric": 2000}
MAPPED_MODES = 6


def damtwin(site: Path, *arguments: object) -> dict:
    """Run a command, and return its answer."""
    program = shutil.which("damtwin", path=Path(sys.executable).parent) or "damtwin"
    command = [program, *map(str, arguments), "--site", str(site), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def print_maps(grid: meshio.Mesh, is_symmetric: bool) -> None:
    """Print how much the lower half matters, and how far each map is from its mirror image."""
    centres = grid.points[grid.cells[0].data].mean(axis=1)
    lower = centres[:, 2] < grid.points[:, 2].max() / 2
    mirror = np.linalg.norm(centres[:, None] - centres * [1, -1, 1], axis=2).argmin(axis=1)
    for mode in range(1, MAPPED_MODES + 1):
        maps = {
            index: grid.cell_data[name][0]
            for index in ("sobol_first", "spearman", "forest")
            if (name := f"frequency_{mode} {index}") in grid.cell_data
        }
        if not maps:
            print(f"mode {mode}: no map")
            continue
        line = f"mode {mode}: the lower half has {maps['sobol_first'][lower].sum():.1%}"
        for index, values in maps.items() if is_symmetric else ():
            skew = np.linalg.norm(values - values[mirror]) / np.linalg.norm(values)
            line += f"; asymmetry of {index} {skew:.1%}"
        print(line)


def print_figures(study: dict) -> None:
    """Print the convergence, the scatter between replications, and the maps' agreement."""
    for quantity in ("frequency", "effective_mass"):
        modes = study[quantity]
        print(f"{quantity}: {sum(mode['quality'] == 'good' for mode in modes)} good surrogates")
        for size in modes[0]["convergence"]:
            error = np.median([mode["convergence"][size] for mode in modes])
            print(f"  median validation error from {size} samples: {error:.1e}")
        for name in ("mean", "std", "sobol_first", "terms", "loo_error"):
            found = [m["replications"][name] for m in modes if name in m.get("replications", ())]
            if found:
                scatter = np.median([each["std"] / each["mean"] for each in found])
                print(f"  median scatter of {name} between replications: {scatter:.2%}")
    for pair in ("forest/sobol_first", "forest/spearman"):
        found = [m["agreement"][pair] for m in study["frequency"] if pair in m.get("agreement", ())]
        if found:
            print(f"R2 of {pair}: mean {np.mean(found):.3f}, least {min(found):.3f}")


def main() -> None:
    """Build one case, study it, and print the findings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=SAMPLES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replications", type=int, default=20)
    parser.add_argument("--forest", type=int, default=MAPPED_MODES, help="how many modes get one")
    given = parser.parse_args()
    site = shutil.copytree(Path(__file__).with_name(given.case), given.folder)
    damtwin(site, "apply")
    options = ("--replications", given.replications, "--forest", given.forest, "--convergence")
    study = damtwin(site, "sensitivity", "--samples", SAMPLES[given.case], "--cov", 0.1, *options)
    for name in ("maps.html", "maps.vtu"):
        damtwin(site, "sensitivity", "export", "--output", site / name)
    print_maps(meshio.read(site / "maps.vtu"), given.case == "symmetric")
    print_figures(study)


if __name__ == "__main__":
    main()
