"""Nothing that was acknowledged is lost, whatever happens to the process, disk or database."""

import itertools
import random
import subprocess
import threading
import time

import numpy as np
import polars as pl
import pytest

from damtwin.api.client import Client, ServerError
from damtwin.events.catalog.readings import ReadingsRecorded
from damtwin.events.errors import Unavailable
from damtwin.events.log import Log
from damtwin.twin import times
from support.dams import DAMTWIN, as_json
from support.postgres import sql

resource = pytest.importorskip("resource", reason="needs a POSIX system")
SENSORS = ("Level", "PL1", "PZ1")  # of three sections, so that each scan is three events


def scan(number):
    return as_json(*[(name, times.text(number * times.HOUR), number) for name in SENSORS])


def send_until_refused(client, numbers, acknowledged, unsure):
    for number in numbers:
        try:
            client.send(scan(number))
        except ServerError:
            return unsure.append(number)
        acknowledged.append(number)
    return None


def assert_holds_exactly(dam, numbers):
    assert dam.do("verify")["ok"]
    for name in SENSORS:
        assert dam.column(name) == sorted(numbers)
    stored = Log(dam.host.database).read(kinds=[ReadingsRecorded])
    assert sum(record.event.columns.shape[1] for record in stored) == len(SENSORS) * len(numbers)


@pytest.mark.timeout(600)
def test_kills_under_load_lose_nothing_and_a_resend_doubles_nothing(backend, dam):
    token, chance = dam.token("logger"), random.Random(0)
    numbers, acknowledged, unsure = itertools.count(), [], []
    for kills_left in range(50 if backend == "sqlite" else 8, -1, -1):
        with dam.process() as server, Client(server.address, token) as client:
            while unsure:
                answer = client.send(scan(unsure[-1]))
                assert {answer["stored"], answer["duplicates"]} == {0, 3}  # never half a scan
                acknowledged.append(unsure.pop())
            arguments = (client, numbers, acknowledged, unsure)
            senders = [
                threading.Thread(target=send_until_refused, args=arguments) for _ in range(6)
            ]
            for sender in senders if kills_left else ():
                sender.start()
            time.sleep(chance.uniform(0.02, 0.15))
            server.kill()
            for sender in senders if kills_left else ():
                sender.join()
    assert len(acknowledged) > 100
    assert_holds_exactly(dam, acknowledged)


def test_a_full_disk_refuses_readings_and_the_server_goes_on_once_there_is_room(dam):
    token, acknowledged, unsure = dam.token("admin"), [], []
    with dam.process() as server, Client(server.address, token) as client:
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        send_until_refused(client, range(5000), acknowledged, unsure)
        assert client.state()["sections"]["B07"]["sensors"]["PL1"]["value"] == acknowledged[-1]
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.send(scan(unsure[0]))["stored"] == 3
    assert_holds_exactly(dam, acknowledged + unsure)


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
def test_a_database_crash_is_an_error_for_the_sender_and_nothing_more(backend, cluster, dam):
    with dam.served() as client:
        client.send(scan(1))
        cluster.crash()
        try:
            with pytest.raises(ServerError) as refusal:
                client.send(scan(2))
        finally:
            cluster.start()
        assert refusal.value.status == 503
        assert client.send(scan(2))["stored"] == 3
    assert_holds_exactly(dam, [1, 2])


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
def test_a_writer_that_lost_its_connection_catches_up_with_the_one_that_came_between(backend, dam):
    dam.do("readings", readings=scan(1))
    holder = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND database = "
    holder += "(SELECT oid FROM pg_database WHERE datname = current_database())"
    sql(dam.site.url, f"SELECT pg_terminate_backend(({holder}), 5000)")
    other = type(dam)(dam.site.folder)
    other.do("readings", readings=scan(2))
    other.close()
    with pytest.raises(Unavailable):
        dam.do("readings", readings=scan(2))
    assert dam.do("readings", readings=scan(2))["duplicates"] == 3
    assert_holds_exactly(dam, [1, 2])


def test_a_commit_whose_reply_was_lost_is_found_again(backend, dam, monkeypatch):
    append = Log.append

    def append_then_fail(*arguments):
        append(*arguments)
        raise Unavailable("The connection broke after the commit.")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Log, "append", append_then_fail)
        dam.do("readings", readings=scan(1))
    assert dam.do("readings", readings=scan(1))["duplicates"] == 3
    assert_holds_exactly(dam, [1])


def test_a_killed_import_resumes_to_the_same_readings_and_flags(dam, new_dam, tmp_path):
    rows, path = 400_000, tmp_path / "long record.csv"
    values = np.random.default_rng(0).normal(10, 1, (3, rows)).round(3)
    stamps = np.datetime64("2000-01-01", "us") + np.arange(rows) * np.timedelta64(10, "m")
    table = pl.DataFrame({"time": stamps} | dict(zip(SENSORS, values, strict=True)))
    table.write_csv(path, datetime_format="%Y-%m-%dT%H:%MZ")
    dam.close()
    with subprocess.Popen([DAMTWIN, "import", path, "--site", dam.site.folder]) as process:
        while not sql(dam.site.url, "SELECT 1 FROM events WHERE kind = 'import.started'"):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    (interrupted,) = dam.do("imports")["imports"]
    resumed, whole = dam.do("import", file=path, name=path.name), new_dam()
    whole.do("import", file=path, name=path.name)
    assert (interrupted["status"], resumed["id"]) == ("unfinished", interrupted["id"])
    assert 0 < resumed["stored"] == 3 * rows - resumed["duplicates"]
    for name, expected in zip(SENSORS, values, strict=True):
        series, reference = (each.host.twin.view().series(name) for each in (dam, whole))
        assert np.array_equal(series.value, expected)
        assert np.array_equal(series.flags, reference.flags)
