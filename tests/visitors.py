"""A student at the page, with a finger in Chromium or with a mouse in Firefox.

Playwright drives only its own build of Firefox, so Debian's is driven through Marionette.
"""

import base64
import contextlib
import gc
import itertools
import os
import shutil
import tempfile
import time

import pytest
from explored import SETTLED, opened
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

# The box of the first visible match whose text begins with `text`, once it is scrolled into sight.
BOX_OF = """([selector, text]) => {
    const fits = (node) => node.checkVisibility() && node.textContent.startsWith(text);
    const node = [...document.querySelectorAll(selector)].find(fits);
    node.scrollIntoView({ block: "nearest", inline: "nearest" });
    const { left, top, width, height } = node.getBoundingClientRect();
    return [left, top, width, height];
}"""
DROP = """async (text) => {
    const [dataTransfer, before] = [new DataTransfer(), location.hash];
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], "photo"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
    for (let turn = 0; turn < 6000 && location.hash === before; turn++) {
      await new Promise((resume) => setTimeout(resume, 10));
    }
}"""


class Visitor:
    """A subclass has `evaluate`, `move_through`, `type` and `screenshot`."""

    def settle(self):
        self.evaluate(SETTLED)

    def visit(self, choices):
        self.evaluate("(hash) => { location.hash = hash; }", choices)
        self.settle()

    def texts(self, selector):
        script = "(selector) => [...document.querySelectorAll(selector)].map((n) => n.innerText)"
        return self.evaluate(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def box_of(self, selector, text=""):
        return self.evaluate(BOX_OF, [selector, text])

    def drag(self, selector, *fractions, text=""):
        """Press, move and lift, at fractions of the element's width and height."""
        left, top, width, height = self.box_of(selector, text)
        self.move_through(
            [(round(left + x * width), round(top + y * height)) for x, y in fractions]
        )
        self.settle()

    def tap(self, selector, text=""):
        self.drag(selector, (0.5, 0.5), text=text)

    def enter(self, label, text):
        selector = f'input[aria-label="{label}"]'
        self.tap(selector)
        self.evaluate("(selector) => document.querySelector(selector).select()", selector)
        self.type(str(text))
        self.settle()

    def drop(self, path):
        self.evaluate(DROP, base64.b64encode(path.read_bytes()).decode())
        self.settle()


class Finger(Visitor):
    def __init__(self, page):
        self.page, self.evaluate = page, page.evaluate
        self.screen = page.context.new_cdp_session(page)

    def move_through(self, points):
        def touch(kind, *places):
            event = {"type": kind, "touchPoints": [{"x": x, "y": y} for x, y in places]}
            self.screen.send("Input.dispatchTouchEvent", event)

        if len(points) == 1:
            return self.page.touchscreen.tap(*points[0])
        touch("touchStart", points[0])
        for (x, y), (next_x, next_y) in itertools.pairwise(points):
            for part in (0.25, 0.5, 0.75, 1):
                touch("touchMove", (x + part * (next_x - x), y + part * (next_y - y)))
        time.sleep(0.15)  # a finger that leaves in motion flings, and the next tap only stops that
        touch("touchEnd")

    def type(self, text):
        self.page.keyboard.type(text + "\n")

    def screenshot(self, path):
        self.page.screenshot(path=path)


class FirefoxMouse(Visitor):
    def __init__(self, client):
        self.client = client

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self.client.execute_script(script, [argument], sandbox=None)

    def move_through(self, points):
        actions = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        actions.pointer_move(*points[0]).pointer_down()
        for point in points[1:]:
            actions.pointer_move(*point, duration=60)
        actions.pointer_up().perform()

    def type(self, text):
        self.client.actions.sequence("key", "keyboard").send_keys([*text, Keys.ENTER]).perform()

    def screenshot(self, path):
        path.write_bytes(self.client.screenshot(format="binary", full=False))


@contextlib.contextmanager
def on_a_phone(browser, address):
    with opened(browser, address, "", size=(390, 720), has_touch=True, is_mobile=True) as page:
        yield Finger(page)


@contextlib.contextmanager
def in_firefox(address):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs Firefox on PATH")
    with tempfile.TemporaryDirectory() as folder:
        client = Marionette(
            bin=firefox, headless=True, port=0, workspace=folder, gecko_log=os.devnull
        )
        try:
            client.start_session()
            client.timeout.script = 90
            client.set_window_rect(width=1366, height=760)
            client.navigate(address)
            visitor = FirefoxMouse(client)
            visitor.settle()
            yield visitor
        finally:
            client.cleanup()
            client.instance = None  # or its profile is deleted too late, as Python exits
            gc.collect()
