"""What was stored in any format opens whole. The files here are simulated, and never change."""

import gzip
import json
from pathlib import Path

import pytest

from damtwin.events import archive, schema
from damtwin.events.log import Log
from support.dams import Dam

HERE = Path(__file__).parent
FORMATS = sorted(path.name for path in HERE.iterdir() if path.name.isdigit())


def assert_whole(dam, version):
    expected = json.loads((HERE / version / "expected.json").read_text())
    assert dam.do("verify")["hash"] == expected["hash"]
    assert sorted({event["kind"] for event in dam.do("events")["events"]}) == expected["kinds"]
    for _ in ("as stored", "rebuilt"):
        for sensor, columns in expected["series"].items():
            for key, column in columns.items():
                shown = dam.column(sensor, key, start="2025-12-01")
                assert shown == (column if key == "flags" else pytest.approx(column))
        materials = dam.do("state")["sections"]["dam"]["materials"]
        assert materials["concrete"]["modulus_gpa"] == pytest.approx(expected["modulus_gpa"])
        dam.do("rebuild")
    dam.close()


def test_the_present_formats_have_their_files():
    assert {str(schema.FORMAT), str(archive.FORMAT)} <= set(FORMATS)


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_database_opens(tmp_path, version):
    content = gzip.decompress((HERE / version / "log.sqlite.gz").read_bytes())
    (tmp_path / "twin.db").write_bytes(content)
    assert_whole(Dam(tmp_path), version)


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_archive_restores(backend, tmp_path, version):
    dam = Dam(tmp_path)
    with archive.opened(HERE / version / "archive.zip") as source:
        source.restore(Log(dam.host.database))
    assert_whole(dam, version)
