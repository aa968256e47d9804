"""What becomes of inversions: staleness, approval, the reference, rollback, and when one is due."""

import pytest

from damtwin.twin.errors import NotFound, Refused
from damtwin.twin.progress import silent
from damtwin.twin.rules.materials import Invert
from damtwin.twin.rules.watch import why_due
from damtwin.twin.studies.inversion import invert as study
from support.inversion import SECTION, day, record, response


def invert(dam):
    return dam.do("invert", evaluations=200)


def concrete(dam, **fields):
    return dam.do("state", **fields)["sections"]["dam"]["materials"]["concrete"]["modulus_gpa"]


def correct(dam):
    dam.do("correct", sensor="P100", time=day(500), value=1.0, reason="Misread.")


def due(dam):
    return why_due(dam.host.twin.view())


@pytest.fixture
def dam(new_dam):
    dam = new_dam(SECTION)
    record(dam, response(SECTION), 0, 800)
    return dam


@pytest.mark.parametrize("meanwhile", [correct, invert])
def test_a_result_that_went_stale_is_stored_but_not_applied(dam, meanwhile):
    decide = study(dam.host.twin.view(), Invert(evaluations=200), silent)
    meanwhile(dam)
    version = dam.do("materials")["version"]
    assert dam.host.pen.execute(decide, "tester")["outcome"] == "stale"
    assert dam.do("materials")["version"] == version
    assert dam.do("materials.inversions")["inversions"][-1]["outcome"] == "stale"


def test_a_correction_outdates_the_model_until_it_is_inverted_again(dam):
    invert(dam)
    correct(dam)
    assert dam.do("materials")["outdated"] and "changed" in due(dam)
    with pytest.raises(Refused, match="changed"):
        dam.do("materials.reference", reason="Sound.")
    assert invert(dam)["outcome"] == "accepted"
    assert not dam.do("materials")["outdated"] and due(dam) is None


def test_an_update_can_wait_for_approval_but_its_loss_cannot(new_dam):
    record(dam := new_dam(SECTION), response(SECTION, 24), 0, 800)
    dam.do("materials.policy", approval=True)
    assert invert(dam)["outcome"] == "proposed"
    assert concrete(dam) == 30
    assert dam.do("materials")["losses"]["dam"]["fraction"] == pytest.approx(0.2, abs=0.02)
    dam.do("materials.approve", reason="Cores agree.", actor="Engineer")
    assert concrete(dam) == pytest.approx(24, rel=0.02)
    last = dam.do("materials.history")["history"][-1]
    assert (last["actor"], last["reason"]) == ("Engineer", "Cores agree.")
    with pytest.raises(Refused, match="No update waits"):
        dam.do("materials.approve", reason="Twice.")


def test_small_updates_add_up_to_a_loss_that_only_a_new_reference_clears(dam):
    invert(dam)
    dam.do("materials.reference", reason="Sound.")
    seen = []
    for step, modulus in enumerate([32, 31, 30, 29]):
        first = 800 + 250 * step
        record(dam, response(SECTION, modulus), first, first + 250)
        assert dam.do("invert", evaluations=200, start=day(first))["outcome"] == "accepted"
        seen.append(dam.do("materials")["losses"])
    assert seen[0] == {}
    assert seen[-1]["dam"]["low"] < 4 / 33 < seen[-1]["dam"]["high"]
    dam.do("materials.reference", reason="Reassessed.")
    assert dam.do("materials")["losses"] == {}


def test_every_version_can_be_rolled_back_to_and_is_replayed(dam):
    with pytest.raises(NotFound, match="There is none"):
        dam.do("materials.rollback", reason="Nothing to undo.")
    found = invert(dam)
    assert dam.do("materials.rollback", reason="Wrong.")["moduli_gpa"]["concrete"] == 30
    dam.do("materials.rollback", version=2, reason="Right after all.")
    modulus, before = found["zones"]["concrete"]["modulus_gpa"], dam.host.twin.state
    dam.do("rebuild")
    assert dam.host.twin.state == before
    rows = [row for row in dam.do("materials.history")["history"] if row["zone"] == "concrete"]
    assert [row["modulus_gpa"] for row in rows] == [30, modulus, 30, modulus]
    assert [concrete(dam, known=row["position"]) for row in rows] == [30, modulus, 30, modulus]
    assert dam.cli("verify")["ok"]


def test_an_inversion_is_due_after_a_lasting_misfit_or_a_month_but_not_a_spike(new_dam):
    record(dam := new_dam(SECTION), response(SECTION), 0, 100)
    assert due(dam) is None
    record(dam, response(SECTION), 100, 800)
    assert "never" in due(dam)
    invert(dam)
    record(dam, response(SECTION), 800, 808)
    record(dam, response(SECTION), 808, 809, shift=5)
    assert due(dam) is None
    record(dam, response(SECTION, 28), 809, 813)
    assert "left the model" in due(dam)
    invert(dam)
    assert due(dam) is None
    record(dam, response(SECTION, 28), 813, 845)
    assert "month" in due(dam)


def test_a_server_inverts_by_itself_once_and_streams_the_moduli(dam):
    with dam.served() as client:
        frames = client.subscribe()
        materials = next(frames)["state"]["sections"]["dam"]["materials"]
        while materials["concrete"]["modulus_gpa"] == 30:
            materials = next(frames).get("materials", materials)
        assert materials["concrete"]["modulus_gpa"] == pytest.approx(33, rel=0.02)
        (stored,) = client.get("materials.inversions")["inversions"]
    assert stored["actor"] == "server:" and due(dam) is None
