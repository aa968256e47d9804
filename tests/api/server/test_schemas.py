"""The published schemas are true, and nothing that they describe causes a server error."""

import asyncio
from urllib.parse import urlencode

import jsonschema
import orjson
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from openapi_spec_validator import validate

from damtwin.api import schemas
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.ws.messages import MESSAGES
from support.dams import SMALL, Dam, as_json
from support.jobs import SECTION
from support.sockets import connected, fetch

EXAMPLES = 12
TIMES = ["2026-03-02T10:00", "2026-03-01", "2026-03-29T02:30", "1701-01-01", "2999-12-31T23:59Z"]
NAMES = ["PL1", "Level", "B07", "dam", "1 h", "fit", "1", "\x00", "=1+1"]
ODD = st.sampled_from([None, True, -1, 0, 1e308, 1 << 63, "", "nan", [], [[]], {}, {"a": {}}])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    dam = Dam(tmp_path_factory.mktemp("fuzz"), SMALL + SECTION)
    dam.send(*((name, TIMES[0], 26.0) for name in ("PL1", "PZ1", "Level")))
    with dam.served() as client:
        yield client


def steered(schema, shared, depth=0):
    """Return a schema with its references filled in, whose words are often ones the twin knows."""
    if isinstance(schema, list):
        return [steered(each, shared, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target = shared[schema["$ref"].rpartition("/")[2]]
        return steered(target, shared, depth + 1) if depth < 2 else {"type": "null"}
    if schema.get("type") == "string" and not {"enum", "const"} & schema.keys():
        words = TIMES if schema.get("format") == "date-time" else NAMES
        return {"enum": [*words, *(TIMES[:1] if words is NAMES else []), "é\U0001f30a" * 40]}
    if schema.get("type") == "integer":  # counts of samples and the like, kept quick to run
        return schema | {"maximum": min(schema.get("maximum", 99), schema.get("minimum", 0) + 12)}
    return {key: steered(value, shared, depth) for key, value in schema.items()}


@st.composite
def requests(draw, valid, keys):
    """Draw a request that fits the schema, or one with a single field that may not."""
    fields = draw(valid)
    spoiled = draw(st.none() | st.sampled_from(keys))
    return fields | ({spoiled: draw(ODD | st.text(max_size=5))} if spoiled else {})


def fuzz(schema, shared, attempt):
    keys = [*schema["properties"].keys() - {"type", "id"}, "unknown"]
    quick = settings(
        max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    quick(given(requests(from_schema(steered(schema, shared)), sorted(keys)))(attempt))()


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_request_to_a_route_is_a_server_error(served, name):
    document, operation = schemas.openapi(), OPERATIONS[name]
    described = document["paths"][operation.path][operation.method.lower()]
    if (parameters := described.get("parameters")) is None:
        schema = described["requestBody"]["content"]["application/json"]["schema"]
    else:
        schema = {
            "type": "object",
            "properties": {each["name"]: each["schema"] for each in parameters},
            "required": [each["name"] for each in parameters if each["required"]],
            "additionalProperties": False,
        }

    def attempt(fields):
        path, body = operation.path, ({"samples": 20} if name == "sensitivity" else {}) | fields
        if parameters is not None:
            path += "?" + urlencode({k: v for k, v in fields.items() if v is not None}, doseq=True)
            body = b"time,PL1\n2026-03-02,1\n" if operation.method == "POST" else None
        assert fetch(served.address, path, served.token, body).status < 500

    fuzz(schema, document["components"]["schemas"], attempt)


@pytest.mark.parametrize("name", [*MESSAGES, "readings", "import", "series"])
def test_no_message_is_a_server_error(served, name):
    document = schemas.websocket()

    async def exchange(fields):
        async with connected(served.address, served.token) as peer:
            return await peer.ask(
                name, **fields | {"id": 1} | ({"heartbeat": True} if beats else {})
            )

    def attempt(fields):
        assert asyncio.run(exchange(fields)).get("status", 200) < 500

    beats = name == "subscribe"  # a resume with nothing missed has no other answer
    fuzz(
        next(each for each in document["oneOf"] if each["title"] == name),
        document["$defs"],
        attempt,
    )


def test_the_openapi_document_is_valid_and_lists_every_operation(served):
    validate(document := fetch(served.address, "/api/openapi.json", served.token).answer)
    assert set(document["paths"]) == {each.path for each in OPERATIONS.values()}


async def test_real_frames_fit_the_websocket_schema(client):
    document = fetch(client.address, "/api/websocket.json", client.token).answer
    ours, theirs = document, {"$ref": "#/$defs/server", "$defs": document["$defs"]}
    readings = as_json(("PL1", "2026-03-02T10:00", 1.0))
    frames = []
    async with connected(client.address, client.token) as peer:
        for message, replies in (
            ({"type": "subscribe", "kinds": ["readings"], "heartbeat": True}, 2),
            ({"type": "readings", "readings": readings}, 2),
            ({"type": "series", "sensor": "none"}, 1),
            ({"type": "replay", "of": "events", "known": 1}, 2),
        ):
            jsonschema.Draft202012Validator(ours).validate(message)
            await peer.connection.send_bytes(orjson.dumps(message))
            frames += [await peer.next() for _ in range(replies)]
    for frame in frames:
        jsonschema.Draft202012Validator(theirs).validate(frame)
    assert len({frame["type"] for frame in frames}) == len(document["$defs"]["server"]["oneOf"])
