import shutil
from contextlib import contextmanager

import pytest

from tests.support.needs import need

_OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(found, "Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=[*_OFFLINE.split(), "--disable-sync"])
        yield browser
        browser.close()


def page_within(browser, url):
    """One that reaches nothing but that server."""
    page = browser.new_page(viewport={"width": 1700, "height": 1000})
    page.route(lambda address: not address.startswith(url), lambda route: route.abort())
    return page


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened
