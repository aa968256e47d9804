"""Every route and message with every role and with none, made from the table of operations."""

from typing import get_args

import aiohttp
import pytest

from damtwin.api.client import Client, ServerError
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.roles import Permission
from damtwin.api.ws.messages import MESSAGES
from damtwin.events.catalog.site import Role
from support.dams import SMALL, Dam, as_json
from support.sockets import connected, fetch

MAY = {  # written out, so that a slip in the server's own table shows
    "viewer": {"READ"},
    "logger": {"SEND"},
    "operator": {"READ", "SEND", "OPERATE"},
    "engineer": {"READ", "SEND", "OPERATE", "ENGINEER"},
    "auditor": {"READ", "AUDIT"},
    "admin": {each.name for each in Permission},
}
PERMISSIONS = {name: each.permission for name, each in OPERATIONS.items()}


def may(role, permission):
    return {each.name for each in permission} <= MAY[role]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    dam = Dam(tmp_path_factory.mktemp("roles"), SMALL)
    tokens = {role: dam.token(role) for role in get_args(Role)}
    with dam.served() as client:
        yield client.address, tokens


def try_route(address, operation, token):
    """Send an unknown field, which is refused with 400 only once the user has been let in."""
    body = {"unknown": 1} if operation.method == "POST" else None
    return fetch(address, f"{operation.path}?unknown=1", token, body).status


@pytest.mark.parametrize("role", get_args(Role))
def test_each_route_admits_exactly_the_roles_that_may_use_it(served, role):
    address, tokens = served
    found = {name: try_route(address, each, tokens[role]) for name, each in OPERATIONS.items()}
    assert found == {name: 400 if may(role, needs) else 403 for name, needs in PERMISSIONS.items()}
    assert fetch(address, "/metrics", tokens[role]).status == (403 if role == "logger" else 200)


@pytest.mark.parametrize("role", get_args(Role))
async def test_each_message_admits_exactly_the_roles_that_may_send_it(served, role):
    address, tokens = served
    needed = PERMISSIONS | {name: needs for name, (_, needs) in MESSAGES.items()}
    async with connected(address, tokens[role]) as peer:
        found = {name: (await peer.ask(name, unknown=1))["status"] for name in needed}
    assert found == {name: 400 if may(role, needs) else 403 for name, needs in needed.items()}


@pytest.mark.parametrize("token", [None, "0" * 48, "\xe9"])
async def test_without_a_token_only_health_and_the_viewers_files_open(served, token):
    address, _ = served
    assert {try_route(address, each, token) for each in OPERATIONS.values()} == {401}
    for path in ("/metrics", "/api/openapi.json", "/api/websocket.json", "/?token=0"):
        assert fetch(address, path, token).status == 401
    for path in ("/", "/health", "/static/plotly.min.js"):
        assert fetch(address, path, token).status == 200
    with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
        async with connected(address, token):
            pass


def test_no_change_is_open_to_a_role_that_only_reads_and_a_logger_only_sends():
    for role in ("viewer", "auditor"):
        assert not [
            n for n, each in OPERATIONS.items() if each.writes and may(role, each.permission)
        ]
    assert {name for name, needs in PERMISSIONS.items() if may("logger", needs)} == {
        *("readings", "import", "me")
    }


def test_a_user_learns_who_they_are_and_each_change_names_them(client):
    token = client.post("users.add", name="Ana", role="operator", department="Operations")["token"]
    with Client(client.address, token, actor="somebody else") as ana:
        me = ana.get("me")
        position = ana.send(as_json(("PL1", "2026-03-02T10:00", 1.0)))["position"]
    assert (me["name"], me["role"], me["department"]) == ("Ana", "operator", "Operations")
    assert me["permissions"] == ["read", "send", "operate"]
    assert client.events(after=position - 1)["events"][0]["actor"] == "Ana"


async def test_a_logger_sends_only_its_own_sensors_through_every_door(client, tmp_path):
    token = client.post("users.add", name="box", role="logger", sensor=["PL1"])["token"]
    own, other = ("PL1", "2026-03-02T10:00", 1.0), ("PZ1", "2026-03-02T10:00", 2.0)
    files = {
        "wide.csv": "time,PL1,PZ1\n2026-03-02 10:00,1,2\n",
        "long.csv": "time,sensor,value\n2026-03-02 10:00,PL1,1\n2026-03-02 10:00,PZ1,2\n",
    }
    before = client.state()["position"]
    with Client(client.address, token) as box:
        for readings in ([own, other], [own, ("PZ1", "no time", 2.0)]):  # held rows can be released
            with pytest.raises(ServerError, match="may not send readings of PZ1"):
                box.send(as_json(*readings))
        for name, text in files.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(ServerError, match="may not send readings of PZ1"):
                box.upload(tmp_path / name)
        async with connected(client.address, token) as peer:
            assert (await peer.ask("readings", readings=as_json(other)))["status"] == 403
        assert client.state()["position"] == before
        (tmp_path / "own.csv").write_text("time,PL1\n2026-03-02 11:00,1\n")
        assert box.send(as_json(own))["stored"] == box.upload(tmp_path / "own.csv")["stored"] == 1


@pytest.mark.parametrize("ending", ["revoked", "expired"])
async def test_a_lapsed_token_opens_nothing_and_its_sockets_close(dam, client, ending):
    dam.clock.set("2031-01-01T00:00Z")
    token = client.post("users.add", name="guest", role="viewer", expires="2031-01-02")["token"]
    async with connected(client.address, token) as peer:
        assert (await peer.ask("subscribe"))["type"] == "snapshot"
        if ending == "revoked":
            client.post("users.remove", name="guest")
            client.post("users.add", name="guest", role="admin")  # the name alone opens nothing
        else:
            dam.clock.set("2031-01-02T00:00+01:00")
        assert await peer.close_code() == 1008
    assert fetch(client.address, "/api/state", token).status == 401


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"expires": "2001-01-01"}, "expired already"), ({"sensor": ["PL2"]}, "Did you mean PL1")],
)
def test_a_token_that_could_never_be_used_is_refused(client, fields, message):
    with pytest.raises(ServerError, match=message):
        client.post("users.add", name="box", role="logger", **fields)
