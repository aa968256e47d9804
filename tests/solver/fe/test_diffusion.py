"""Outlets that start and stop running."""

import numpy as np
import pytest

from damtwin.solver.fe import diffusion
from support.mechanics import cube


@pytest.mark.parametrize("conductivity", [1e-12, 1])
def test_outlets_change_without_a_new_factor_and_give_the_same_heads(monkeypatch, conductivity):
    mesh, factors, factorize = cube("quad", 30), [], diffusion.factorize
    matrix, (x, z) = diffusion.diffusion_matrices(mesh, conductivity)[0], mesh.nodes.T
    monkeypatch.setattr(diffusion, "factorize", lambda m: factors.append(m) or factorize(m))

    def heads():
        outflow = diffusion.Outflow(matrix)
        for level in (0.9, 0.3, 0.6, 1.2, 0.1):
            outlets = np.select([x == 0, x == 1], [np.maximum(level, z), z], np.inf)
            yield outflow.heads(outlets, (x == 0) & (z < level))

    bordered = np.array(list(heads()))
    assert len(factors) == 1
    monkeypatch.setattr(diffusion, "_MOST_NEW", 0)
    assert bordered == pytest.approx(np.array(list(heads())), abs=1e-10)
    assert len(factors) > 5
