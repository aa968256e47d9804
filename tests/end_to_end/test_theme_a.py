"""The real arch dam of ICOLD's Theme A, through the real command line and server."""

import pytest

from damtwin.api.client import Client
from support import ROOT, shared
from support.dams import Dam, as_json

CREST = "CB2_236_196"


def test_the_twin_runs_end_to_end_on_a_real_record(tmp_path):
    workbook, dam = shared("data/icold-2022/theme-a.xlsx"), Dam(tmp_path)
    dam.site.description.write_bytes((ROOT / "examples/icold-2022/dam.toml").read_bytes())
    dam.cli("apply")
    imported = dam.cli("import", workbook)
    assert (imported["stored"], imported["held"]) == (37_031, 0)
    assert len(dam.cli("fit", "--model", "hst")["fitted"]) == 6

    found = dam.cli("invert")
    concrete, rock = found["zones"]["concrete"], found["zones"]["rock"]
    assert found["outcome"] == "accepted"
    # The owner has 22 GPa, 7e-6 per K, and rock of 1 to 5 GPa in the valley.
    assert concrete["modulus_gpa"] == pytest.approx(22, rel=0.5)
    assert 1 < rock["low_gpa"] < rock["high_gpa"] < 5
    assert found["expansion"]["concrete"]["value"] == pytest.approx(7e-6, rel=0.3)
    assert not found["softenings"]

    past = dam.cli("state", "--at", "2005-06-01")["sections"]
    assert past["CB"]["sensors"][CREST]["time"].startswith("2005-0")
    assert past["dam"]["materials"]["concrete"]["modulus_gpa"] == 22

    token = dam.cli("users", "add", "engineer", "--role", "engineer")["token"]
    with dam.process() as server, Client(server.address, token) as client:
        frames = client.subscribe()
        shown = next(frames)["state"]["sections"]["dam"]["materials"]
        assert shown["rock"]["modulus_gpa"] == rock["modulus_gpa"]
        client.send(as_json((CREST, "2010-01-05T00:00:00Z", 9.5)))
        assert (
            next(each for each in frames if CREST in each["sensors"])["sensors"][CREST]["value"]
            == 9.5
        )
        assert 10 < client.whatif(237)["sensors"][CREST]["parts"]["water"] < 40
