import subprocess
import threading

import pytest

from damtwin.api.client import Client
from damtwin.api.ingest import live, mqtt
from damtwin.events.errors import Unavailable
from support import program
from support.dams import SMALL
from support.sources import Mosquitto, certify, hour, reading, status, until, values


@pytest.fixture
def broker(tmp_path):
    yield (broker := Mosquitto(tmp_path))
    broker.kill()


def site(broker, settings=""):
    source = f'name = "b"\nhost = "localhost"\nport = {broker.port}\ntopics = ["dam/#"]'
    return f"{SMALL}[[sources.mqtt]]\n{source}\n{settings}"


def start(broker):
    """Start the broker with a retained reading, whose arrival shows that a client subscribed."""
    broker.start()
    broker.publish(reading(0), topic="dam/retained", retain=True)


def test_payloads_are_stored_or_held(broker, new_dam, monkeypatch):
    monkeypatch.setattr(mqtt, "LARGEST_PAYLOAD", 1000)
    monkeypatch.setattr(mqtt, "MOST_LINES", 3)
    start(broker)
    with new_dam(site(broker)).served() as client:
        until(lambda: values(client))
        broker.publish(f'{{\n"time": "{hour(1)}",\n"value": 1\n}}', topic="dam/PL1")
        broker.publish(reading(2) + b"\nnoise\n" + reading(3), b"9" * 1001, reading(4, "PL9"))
        broker.publish(b"x\n" * 4)
        until(lambda: status(client)["held"] == 4)
        assert values(client) == [0, 1, 2, 3]
        held = {row["value"] for row in client.get("held")["held"]}
        assert held == {"noise", "9" * 1001, "4.0", "x\n" * 4}


def test_a_message_whose_commit_failed_comes_again(broker, new_dam, monkeypatch):
    def fail(commands):
        raise Unavailable("The database is away.")

    start(broker)
    with new_dam(site(broker)).served() as client:
        until(lambda: values(client))
        with monkeypatch.context() as patch:
            patch.setattr(client.server.service.runtime.writer, "record", fail)
            broker.publish(reading(1))
            until(lambda: status(client)["problem"] == "The database is away.")
        until(lambda: values(client) == [0, 1] and not status(client)["problem"])


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_killing_server_and_broker_loses_nothing(broker, new_dam, protocol):
    start(broker)
    dam = new_dam(site(broker, f'protocol = "{protocol}"'))
    token = dam.token("viewer")
    stream = threading.Thread(target=broker.publish, args=list(map(reading, range(1, 400))))
    with dam.process() as server, Client(server.address, token) as client:
        until(lambda: values(client))
        stream.start()
        until(lambda: len(values(client)) > 20)
        server.kill()
    stream.join()
    broker.publish(*map(reading, range(400, 500)))
    broker.publish(b"", b"", b"", topic="elsewhere")  # Mosquitto saves after it acknowledges.
    broker.kill()
    with dam.served() as client:
        assert "Cannot connect" in until(lambda: status(client)["problem"])
        broker.start()
        until(lambda: len(values(client)) == 500)
        broker.kill()
        until(lambda: status(client)["problem"])
        broker.start()
        broker.publish(*map(reading, range(500, 520)))
        until(lambda: len(values(client)) == 520)
        assert values(client) == list(range(520))
        assert (status(client)["conflicts"], status(client)["note"]) == (0, None)


def test_tls_and_a_password_that_stays_out_of_the_log(broker, new_dam, monkeypatch, caplog):
    pem, users = certify(broker.folder / "tls.pem"), broker.folder / "users"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "twin", "s3cret"], check=True)
    broker.start(f"certfile {pem}\nkeyfile {pem}\npassword_file {users}")
    login = {"auth": {"username": "twin", "password": "s3cret"}, "tls": {"ca_certs": str(pem)}}
    broker.publish(reading(1), retain=True, **login)
    with new_dam(site(broker, "tls = true")).served() as client:
        assert "certificate verify failed" in until(lambda: status(client)["problem"])
    dam = new_dam(site(broker, f"ca_file = '{pem}'\nusername = 'twin'\npassword_env = 'BROKER'"))
    with dam.served() as client:
        assert "is not set" in until(lambda: status(client)["problem"])
        monkeypatch.setenv("BROKER", "wrong")
        until(lambda: "refused the connection" in status(client)["problem"])
        monkeypatch.setenv("BROKER", "s3cret")
        until(lambda: values(client))
        assert "s3cret" not in f"{client.events()}{status(client)}{caplog.text}"


def test_a_missing_extra_gives_the_install_command(broker, new_dam, monkeypatch):
    monkeypatch.setattr(live, "find_spec", lambda name: None)
    with new_dam(site(broker)).served() as client:
        assert "pip install 'damtwin[mqtt]'" in until(lambda: status(client)["problem"])
