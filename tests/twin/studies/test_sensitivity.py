import time

import meshio
import numpy as np
import pytest

from damtwin.twin.errors import NotFound, Refused
from support import ROOT

ARCH = """
name = "Arch </title><script>"
materials.concrete.modulus_gpa = 25

[geometry]
kind = "arch"
crest_elevation = 60
height = 60
crest_length = 150
crest_radius = 90
crest_thickness = 4
base_thickness = 12
divisions = [1, 6, 3]
blocks = ["Left", "<b>Right</b>"]

[[sensors]]
id = "Crest"
kind = "displacement"
unit = "mm"
position = [0, 0, 60]

[[sensors]]
id = "Foot"
kind = "displacement"
unit = "mm"
position = [0.3, 1.7, 0]
"""
SECTION = """
name = "Section"
materials.concrete.modulus_gpa = 30
materials.rock.modulus_gpa = 15

[geometry]
kind = "section"
outline = [[0, 0], [70, 0], [10, 100], [0, 100]]
refinement = 0.25
"""
SMALL = {"samples": 100, "modes": 3}


@pytest.fixture
def arch(new_dam):
    return new_dam(ARCH)


def test_a_study_agrees_with_the_twins_own_answers_and_is_an_event(arch):
    found = arch.do("sensitivity", **SMALL, cov=0.02)
    modes = [mode["frequency_hz"] for mode in arch.do("modes", count=3)["modes"]]
    assert [mode["mean"] for mode in found["frequency"]] == pytest.approx(modes, rel=1e-3)
    water = arch.do("whatif", level=60)["sensors"]["Crest"]["parts"]["water"]
    assert found["displacement"][0]["mean"] == pytest.approx(water, rel=1e-3)
    for mode in found["frequency"]:
        first = np.array(mode["sobol_first"])
        assert first.sum() == pytest.approx(1, abs=1e-2)
        assert (first <= np.array(mode["sobol_total"]) + 1e-7).all()
        # Strain energies sum to the whole, so their shares are the roots of the indices, scaled.
        assert mode["std"] == pytest.approx(mode["mean"] * 0.01 / np.sqrt(first).sum(), rel=0.02)
    (event,) = arch.do("events", kind="sensitivity")["events"]
    assert event["position"] == found["study"]
    assert arch.do("verify")["ok"]


def test_a_sensor_on_a_support_is_constant_and_ranks_nothing(arch):
    foot = arch.do("sensitivity", **SMALL)["displacement"][1]
    assert (foot["quality"], foot["std"], foot["sobol_first"]) == ("constant", 0, None)
    assert arch.do("sensitivity.maps", response="displacement_Foot")["elements"] is None


def test_without_variation_nothing_is_ranked(arch):
    found = arch.do("sensitivity", samples=10, modes=2, cov=0)
    assert {mode["quality"] for mode in found["frequency"]} == {"constant"}
    assert found["regions"] == found["next_sensors"] == []
    arch.do("sensitivity.export", file=arch.site.folder / "maps.html")


def test_the_symmetric_arch_has_a_symmetric_map_and_poor_surrogates_have_none(new_dam):
    dam = new_dam((ROOT / "examples/random-fields/symmetric/dam.toml").read_text())
    found = dam.do("sensitivity", samples=200)
    dam.do("sensitivity.export", file=(path := dam.site.folder / "maps.vtu"))
    grid = meshio.read(path)
    centres = grid.points[grid.cells[0].data].mean(axis=1)
    mirror = np.linalg.norm(centres[:, None] - centres * [1, -1, 1], axis=2).argmin(axis=1)
    first = grid.cell_data["frequency_1 sobol_first"][0]
    assert first == pytest.approx(found["frequency"][0]["sobol_first"], abs=1e-7)
    assert first == pytest.approx(first[mirror], abs=0.03 * float(first.max()))
    poor = [each for each in found["effective_mass"] if each["quality"] == "poor"]
    assert poor
    assert all(each["sobol_first"] is None for each in poor)
    assert dam.do("sensitivity.surrogate", response=poor[0]["name"])["source"] == "220 samples"


def test_a_correlated_field_in_one_zone_of_a_section(new_dam):
    """A length far above the dam's size scales all moduli alike, and f goes with their root."""
    dam = new_dam(SECTION)
    whole = dam.do("sensitivity", samples=30, modes=2, correlation_length=1e5)
    mode = whole["frequency"][0]
    assert whole["variables"] == 1
    assert mode["std"] / mode["mean"] == pytest.approx(0.05, rel=0.02)
    assert mode["sobol_first"] == pytest.approx([1] * whole["elements"], abs=1e-3)
    assert mode["sobol_total"] is None
    dam.do("sensitivity", samples=30, modes=2, correlation_lengths=(40, 1, 10), zone=["concrete"])
    shown = dam.do("sensitivity.maps", response="frequency_1")
    assert shown["zones"]["rock"] == 0 < shown["zones"]["concrete"]
    assert {place["zone"] for place in shown["next_sensors"]} == {"concrete"}


def test_the_seed_decides_the_study(arch):
    first, again, other = (arch.do("sensitivity", **SMALL, seed=seed) for seed in (1, 1, 2))
    assert first["frequency"] == again["frequency"] != other["frequency"]


def test_forest_replications_and_convergence(arch, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    found = arch.do("sensitivity", samples=160, modes=1, forest=1, replications=3, convergence=True)
    mode = found["frequency"][0]
    assert mode["agreement"]["forest/sobol_first"] > 0.8
    assert list(mode["convergence"]) == ["20", "40", "80", "160"]
    assert mode["convergence"]["160"] < mode["convergence"]["20"]
    assert 0 < mode["replications"]["std"]["std"] < 0.02 * mode["std"]
    assert (
        len(arch.do("sensitivity.maps", response="frequency_1", index="forest")["elements"]) == 18
    )
    arch.do("sensitivity.export", file=(path := arch.site.folder / "maps.html"))
    page = path.read_text(encoding="utf-8")
    assert "<script src" not in page
    assert "</title><script>" not in page
    assert all(title in page for title in ("Cumulative spectrum", "Convergence", "Agreement"))


def test_maps_say_when_the_model_has_moved_on(arch):
    with pytest.raises(NotFound, match="damtwin sensitivity"):
        arch.do("sensitivity.maps")
    study = arch.do("sensitivity", **SMALL)["study"]
    shown = arch.do("sensitivity.maps")
    assert (shown["outdated"], shown["same_mesh"], len(shown["elements"])) == (False, True, 18)
    assert list(shown["sections"].values()) == pytest.approx([0.5, 0.5], abs=0.03)
    arch.describe(ARCH.replace("[1, 6, 3]", "[1, 8, 3]"))
    shown = arch.do("sensitivity.maps", study=study)
    assert (shown["outdated"], shown["same_mesh"]) == (True, False)
    arch.do("sensitivity.export", file=(path := arch.site.folder / "maps.vtu"))
    assert len(meshio.read(path).cells[0]) == 18


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"zone": ["concret"]}, "Did you mean concrete"),
        ({"cov": 0.6, "distribution": "gaussian"}, "lognormal"),
    ],
)
def test_what_cannot_be_studied_is_refused_with_a_remedy(arch, fields, words):
    with pytest.raises(Refused, match=words):
        arch.do("sensitivity", **SMALL, **fields)


def test_a_site_without_geometry_is_told_to_add_one(dam):
    with pytest.raises(Refused, match="geometry"):
        dam.do("sensitivity")


def test_it_runs_as_a_command_and_as_a_job_that_can_be_cancelled(arch):
    typed = arch.cli("sensitivity", "--samples", 100, "--cov", 0.1, "--modes", 3, "--seed", 5)
    with arch.served("engineer") as client:
        endless = {"operation": "sensitivity", "request": {"samples": 50_000, "modes": 3}}
        job = client.post("jobs.start", **endless)["job"]
        while not client.get("jobs", job=job)["jobs"][0]["progress"]:
            time.sleep(0.05)
        client.post("jobs.cancel", job=job)
        served = client.run("sensitivity", lambda done, total: None, **SMALL, seed=5)
        assert client.get("sensitivity.maps")["study"] == served["study"]
        summary = client.get("sensitivity.surrogate", response="frequency_1")
    assert len(arch.do("events", kind="sensitivity")["events"]) == 2
    mode = typed["frequency"][0]
    assert served["frequency"][0]["sobol_first"] == pytest.approx(mode["sobol_first"], abs=1e-6)
    low, _, high = (each["value"] for each in summary["quantiles"])
    assert high - low == pytest.approx(2 * 1.96 * mode["std"], rel=0.03)
