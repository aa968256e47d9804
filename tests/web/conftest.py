"""A console error, a script's alert or a request to another host fails any of these tests."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from damtwin.api.client import Client
from support.dams import SMALL, Dam
from support.viewer import HOSTILE, chromium

ROLES = ("viewer", "logger", "operator", "engineer", "auditor", "admin")
MORE = f"""
[[sensors]]
id = "{HOSTILE}"
kind = "flow"
unit = "L/min"
section = "<b>B09</b>"

[[sensors]]
id = "Silent"
kind = "pressure"
unit = "kPa"
section = "B10"
stale_after = "1 d"
"""


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop, which must be gone before other modules' tests start."""
    expect.set_options(timeout=20_000)
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def serve():
    @contextmanager
    def serving(dam, tokens=None, port=0):
        tokens = tokens or {role: dam.token(role) for role in ROLES}
        with dam.process(port) as server, Client(server.address, tokens["admin"]) as client:
            yield SimpleNamespace(
                address=server.address, tokens=tokens, client=client, pid=server.pid
            )

    return serving


@pytest.fixture(scope="module")
def site(tmp_path_factory, serve):
    """A dam without geometry, with readings on 100 `days`, the last an hour ago."""
    dam = Dam(tmp_path_factory.mktemp("site"), SMALL + MORE)
    last = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=1)
    days = [(last - timedelta(days=ago)).isoformat() for ago in range(99, -1, -1)]
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 100).round(2)
    noise[-5] = 6
    rows = [f"{day},90,{12 + each:.2f},200,5" for day, each in zip(days, noise, strict=True)]
    dam.load("\n".join([f'time,Level,PL1,PZ1,"{HOSTILE}"', *rows]), name="history.csv")
    dam.send(("Silent", days[-4], 7))
    with serve(dam) as served:
        served.days = days
        yield served


@pytest.fixture
def visit(browser):
    """Open a page as a role. A page's `refusals` is how many failed requests the test expects."""
    pages, faults = [], []

    def open_page(site, role, view="", **options):
        page = browser.new_page(**{"timezone_id": "Pacific/Auckland"} | options)
        page.refusals, page.failed = 0, []

        def logged(message):
            if message.type == "error":
                is_request = "Failed to load" in message.text or "WebSocket" in message.text
                (page.failed if is_request else faults).append(f"{message.text} {message.location}")

        def requested(request):
            if not request.url.startswith((site.address, "data:", "blob:")):
                faults.append(request.url)

        page.on("console", logged)
        page.on("request", requested)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        pages.append(page)
        page.goto(f"{site.address}/{f'?token={site.tokens[role]}' if role else ''}#/{view}")
        return page

    yield open_page
    for page in pages:
        faults += page.failed[page.refusals :]
        page.close()
    assert not faults
