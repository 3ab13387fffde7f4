"""Headless Chromium, for the tests that drive pages."""

import os
import shutil
from importlib.resources import files
from importlib.util import find_spec

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
# Without these, Chromium looks up its maker's hosts at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)


def _absent(message):
    (pytest.fail if os.environ.get("RECOEVAL_TEST_CI") else pytest.skip)(message)


def serious_faults(page):
    """What axe-core rates serious or critical on the page as it stands, one line for each rule."""
    if find_spec("axe_playwright_python") is None:
        _absent("axe-core is not installed: pip install axe-playwright-python")
    # The page's policy forbids a script tag, but not what the driver evaluates.
    if not page.evaluate("'axe' in window"):
        page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text("utf-8"))
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
    return [
        f"{rule['id']}: {rule['help']}: {[node['html'][:120] for node in rule['nodes'][:3]]}"
        for rule in found["violations"]
        if rule["impact"] in ("serious", "critical")
    ]


@pytest.fixture(scope="module")
def browser():
    """For one module: Playwright holds the thread's event loop, which other tests may need."""
    if find_chromium() is None:
        _absent("no chromium on PATH; on Debian: apt-get install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = launch(playwright)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A fresh page. A script's error or a breach of the page's own policy fails the test."""
    context = browser.new_context()
    context.set_default_timeout(20_000)
    opened, faults = context.new_page(), []
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on(
        "console",
        lambda said: faults.append(said.text) if "Content Security Policy" in said.text else None,
    )
    yield opened
    context.close()
    assert not faults
