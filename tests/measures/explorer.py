"""Measure the explorer in Chromium, with the default network and each of its two backends.

python -m tests.measures.explorer          how long a stroke takes to update each view
python -m tests.measures.explorer SCANS    how many pictures it reads right; a folder for each digit
"""

import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from explored import VIEWS, opened, serving, serving_files, settled, visit
from playwright.sync_api import sync_playwright

STROKES, SCANS_OF_A_DIGIT = 21, 30
TIMED = {view: f"view={view}" for view in VIEWS} | {"tensor": "view=tensor&tensor=conv2"}

# From a move of the pointer to the first frame after the view has changed, in milliseconds.
TIMER = """() => {
    window.times = [];
    const main = document.querySelector("main");
    let start = null;
    addEventListener("pointermove", (event) => event.buttons && (start = event.timeStamp), true);
    new MutationObserver(() => {
      if (main.ariaBusy === "true" || start === null) return;
      const began = start;
      start = null;
      requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - began)));
    }).observe(main, { attributeFilter: ["aria-busy"] });
}"""


def wait_until(page, condition):
    """Playwright's own waiting uses eval, which the page forbids."""
    pause = "await new Promise((resume) => setTimeout(resume, 20))"
    page.evaluate(f"async () => {{ while (!({condition})) {pause}; }}")


def median_stroke(page, choices):
    pad = visit(page, f"{choices}&drawing=").locator(".pad").bounding_box()
    page.evaluate("times.length = 0")
    page.mouse.move(pad["x"] + 10, pad["y"] + 10)
    page.mouse.down()
    settled(page)
    for number in range(STROKES):
        across, down = 30 + 90 * (number % 2), 15 + 6 * number
        page.mouse.move(pad["x"] + across, pad["y"] + down)
        wait_until(page, f"times.length > {number}")
    page.mouse.up()
    return statistics.median(page.evaluate("times"))


def time_strokes(page):
    page.evaluate(TIMER)
    return {view: f"{median_stroke(page, choices):.0f} ms" for view, choices in TIMED.items()}


def read_scans(page, folder):
    is_right = []
    for digit in "0123456789":
        for path in sorted((folder / digit).iterdir())[-SCANS_OF_A_DIGIT:]:
            page.locator("input[type=file]").set_input_files(path)
            wait_until(page, "!document.querySelector('input[type=file]').value")
            is_read = settled(page).locator("#message").is_hidden()
            is_right.append(is_read and page.locator("#answer").text_content() == digit)
    return {"right": f"{sum(is_right)} of {len(is_right)}"}


def main():
    with contextlib.ExitStack() as stack:
        site = Path(stack.enter_context(tempfile.TemporaryDirectory()), "site")
        command = [sys.executable, "-m", "capsnet_tools", "explore", "--publish", site]
        subprocess.run(command, check=True)
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, server in (("local", serving("pretrained")), ("published", serving_files(site))):
            with server as address:
                start = time.perf_counter()
                with opened(browser, address, "view=sizes") as page:
                    print(f"{name}: loaded in {time.perf_counter() - start:.1f} s")
                    scans = sys.argv[1:]
                    print(read_scans(page, Path(scans[0])) if scans else time_strokes(page))


if __name__ == "__main__":
    main()
