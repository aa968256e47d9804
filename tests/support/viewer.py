"""Chromium on a served dam, for the viewer's tests and its benchmark."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support import program

HOSTILE = "=<img src=x onerror=alert(1)><a href='//x.invalid'>%{y}</a>&amp;"
FLAGS = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL without a graphics card
]


@contextmanager
def chromium():
    """Lend the Chromium that is on PATH."""
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


def card(page, title):
    """Return the panel with this title."""
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def press(scope, name):
    """Click a button."""
    scope.get_by_role("button", name=name, exact=True).click()


def answer(page, action, **fields):
    """Fill in the open dialog by its fields' names, and submit it."""
    for name, value in fields.items():
        page.locator(f"dialog [name='{name}']").fill(value)
    press(page.locator("dialog"), action)
    page.locator("dialog").wait_for(state="detached")
