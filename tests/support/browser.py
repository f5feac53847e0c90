"""The system's Chromium, headless."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.environment import needs


@contextmanager
def chromium():
    program = needs("chromium")
    with sync_playwright() as playwright:
        # Playwright itself turns off Chromium's background networking, updates and sync.
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        try:
            yield browser
        finally:
            browser.close()
