"""Opens the pages of `report --html` and `diff --html` in a browser, as a user would."""

import contextlib
import io
import shutil
import socket
from pathlib import Path

from marionette_driver.marionette import Marionette
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from harness import needs


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(needs("chromium")))


@contextlib.contextmanager
def firefox(path):
    """Shows the page, offline. Playwright drives only its own build of Firefox."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    driver = Marionette(
        bin=shutil.which(needs("firefox-esr")),
        port=port,
        headless=True,
        app_args=["--offline"],
        prefs={"network.dns.disabled": True},
        gecko_log="firefox.log",
        workspace=str(Path.cwd()),
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1280, height=1200)
        driver.navigate(Path(path).resolve().as_uri())
        yield driver
    finally:
        driver.cleanup()


class Page:
    """`troubles` gathers errors, dialogs, and requests for anything but the page itself."""

    def __init__(self, browser, path, width=1280):
        self.tab = browser.new_page(viewport={"width": width, "height": 1200}, offline=True)
        self.tab.set_default_timeout(20_000)
        self.troubles = []
        address = Path(path).resolve().as_uri()
        for event in ("pageerror", "console", "dialog"):
            self.tab.on(event, lambda what: self.troubles.append(what))
        self.tab.on("request", lambda it: it.url == address or self.troubles.append(it.url))
        self.tab.goto(address)

    def find(self, selector):
        return self.tab.locator(selector)

    def texts(self, selector):
        return self.find(selector).all_text_contents()

    def point_at(self, element, x=0.5, y=0.5):
        """Returns the tooltip's lines."""
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        self.tab.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        assert self.find("#tip").is_visible()
        return self.find("#tip").text_content().split("\n")

    def lightness(self, element):
        """Of each pixel that the screen shows there."""
        self.tab.mouse.move(0, 0)
        return imread(io.BytesIO(element.screenshot()))[..., :3] @ [0.2126, 0.7152, 0.0722]
