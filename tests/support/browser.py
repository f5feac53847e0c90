"""The system's Chromium, headless."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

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


@contextmanager
def inspector_page(browser, dev):
    """Fails the test if the page meets an error, breaks its own policy or asks another server."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: faults.append("a script ran") or dialog.dismiss())
    # The server names a user's mistake with status 400, which the page shows.
    page.on("console", lambda it: it.type == "error" and "of 400" not in it.text and faults.append(it.text))
    page.on("request", lambda sent: sent.url.startswith(f"{dev.url}/_flowless") or faults.append(sent.url))
    page.goto(f"{dev.url}/_flowless")
    expect(page.locator("#connection")).to_have_text("live", timeout=20_000)
    yield page
    page.close()
    assert faults == []
