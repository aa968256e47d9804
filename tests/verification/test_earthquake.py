"""The earthquake methods against closed forms and direct integration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.signal import lsim

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.dynamic import (
    ModalResponse,
    Spectrum,
    oscillate,
    peak_response,
    spectrum_of,
    time_history,
)

STEP = 0.01
GROUND = np.convolve(np.random.default_rng(1).normal(size=1500), np.hanning(12), "same")
FLAT = Spectrum(np.array([0.0, 10]), np.array([3.0, 3]))
STIFFNESS = 9000 * (np.diag([2.0, 2, 2, 2, 1]) - np.eye(5, k=1) - np.eye(5, k=-1))


def chain(count):
    """Return the lowest modes of five unit masses on springs."""
    squares, shapes = eigh(STIFFNESS, subset_by_index=(0, count - 1))
    return ModalResponse(np.sqrt(squares) / (2 * np.pi), shapes.sum(axis=0), shapes.T, 5)


def test_oscillator_under_a_sudden_acceleration():
    time, omega, zeta = np.arange(100) * 0.07, 2 * np.pi * 3, 0.05
    damped = omega * np.sqrt(1 - zeta**2)
    swing = np.cos(damped * time) + zeta * omega / damped * np.sin(damped * time)
    exact = (np.exp(-zeta * omega * time) * swing - 1) / omega**2
    assert oscillate(3, zeta, np.ones(100), 0.07) == pytest.approx(exact, abs=1e-14)


def test_resonance_amplifies_by_one_over_twice_the_damping():
    ground = np.sin(2 * np.pi * np.arange(8000) * 0.005)
    assert spectrum_of(ground, 0.005, [1.0]).accelerations == pytest.approx([1, 10], rel=1e-3)


def test_spectrum_method_gives_a_single_oscillator_its_peak():
    single = ModalResponse(np.array([2.0]), np.array([20.0]), np.array([[1 / 20]]), 400)
    peak = np.abs(time_history(single, np.pad(GROUND, (0, 50)), STEP)).max()
    assert peak_response(single, spectrum_of(GROUND, STEP, [0.5])) == pytest.approx([peak])


def test_time_history_equals_direct_integration():
    modes = chain(5)
    damping = modes.shapes.T * (0.1 * 2 * np.pi * modes.frequencies_hz) @ modes.shapes
    system = np.block([[np.zeros((5, 5)), np.eye(5)], [-STIFFNESS, -damping]])
    load = np.repeat([0.0, -1], 5)[:, None]
    _, direct, _ = lsim((system, load, np.eye(5, 10), load[:5]), GROUND, np.arange(1500) * STEP)
    assert time_history(modes, GROUND, STEP) == pytest.approx(direct, abs=1e-12)


def test_too_little_mass_is_refused_unless_the_static_response_stands_in():
    with pytest.raises(ModelError, match="88% of the mass"):
        peak_response(chain(1), FLAT)
    static = np.linalg.solve(STIFFNESS, np.ones(5))
    mended = replace(chain(1), static=static)
    assert time_history(mended, np.ones(2000), STEP)[-1] == pytest.approx(-static)
    assert peak_response(mended, FLAT) == pytest.approx(peak_response(chain(5), FLAT), rel=0.02)


def test_cqc_matches_the_correlation_of_close_modes_under_white_noise():
    pair = ModalResponse(np.array([5.0, 5.3]), np.ones(2), np.array([[1.0, 1, 0], [1, 0, 1]]), 2)
    noise = np.random.default_rng(2).normal(size=400_000)
    simulated = np.corrcoef(time_history(pair, noise, STEP)[:, 1:].T)[0, 1]
    both, first, second = peak_response(pair, FLAT)
    # Sampling error over 20,000 cycles is about 0.005.
    assert (both**2 - first**2 - second**2) / (2 * first * second) == pytest.approx(
        simulated, abs=0.02
    )
    assert peak_response(pair, FLAT, "srss")[0] == pytest.approx(np.hypot(first, second))


def test_a_short_spectrum_and_damping_in_percent_are_refused():
    with pytest.raises(ModelError, match="extend it"):
        peak_response(chain(5), Spectrum(np.array([0, 0.1]), np.ones(2)))
    with pytest.raises(ModelError, match="damping is 5"):
        time_history(chain(5), GROUND, STEP, 5)
