"""The inspector's page, for a module that has a `dev` fixture."""

import pytest

from tests.support.browser import chromium, inspector_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, dev):
    with inspector_page(browser, dev) as opened:
        yield opened
