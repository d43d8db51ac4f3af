"""Open the explorer in a browser, and hold all that it shows to `network.fetch`."""

import base64
import contextlib
import functools
import http.server
import json
import logging
import re
import threading

import numpy as np
import pytest
import waitress
from playwright.sync_api import expect

import capsnet
from capsnet_support.attaching.parts import load_parts
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.server import create_app

VIEWS = ["overview", "tensor", "convolutions", "capsules", "squash", "tiles", "prediction"]
VIEWS += ["routing", "toy", "loss", "decoder", "sizes"]
GIVEN = {"X", "features", "W_init", "W", "raw_weights", "y", "mask_with_labels"}  # not computed
LABEL = 1
expect.set_options(timeout=30_000)  # the other process of the suite may hold both cores

# Playwright's own waiting looks only a few times a second.
SETTLED = """async () => {
    for (const start = performance.now(); document.querySelector("main").ariaBusy !== "false"; ) {
      if (performance.now() - start > 60000) throw new Error(document.body.innerText);
      await new Promise((resume) => setTimeout(resume, 5));
    }
}"""
CHOSEN = """async (key) => {
    await new Promise((resume) => setTimeout(resume, 150)); // the address follows after a pause
    return new URLSearchParams(location.hash.slice(1)).get(key);
}"""
# The page's own modules, for the image in its address.
CURRENT_PASS = """
    const [{ Pass }, { chosenImage }, { chosenLabels }] = await Promise.all(
      ["pass.js", "image/chosen.js", "controls.js"].map((name) => import(`./${name}`)),
    );
    const pass = await Pass.of(chosenImage(), chosenLabels());
"""
READ_TENSORS = f"""async (names) => {{ {CURRENT_PASS}
    const asText = ({{ data }}) => new Promise((done) => {{
      const reader = new FileReader();
      reader.onload = () => done(reader.result.split(",")[1]);
      reader.readAsDataURL(new Blob([data]));
    }});
    return Promise.all((await pass.get(...names)).map(async (t) => [t.shape, await asText(t)]));
}}"""
EXPLAIN = f"""async (asked) => {{ {CURRENT_PASS}
    const {{ explain }} = await import("./arithmetic/explain.js");
    const found = [];
    for (const [name, index] of asked) found.push(await explain(name, index, pass));
    return JSON.stringify(found);
}}"""


@contextlib.contextmanager
def serving(checkpoint, parts=None, picture=None):
    """The server of `explore`, in a thread. Yields its address."""
    app = create_app(Explored(checkpoint, load_parts(parts)), picture)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(app, host="127.0.0.1", port=0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}/"
    finally:
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(server._map))
        thread.join()
        server.task_dispatcher.shutdown()


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving_files(site):
    """A plain file server, with the site under a sub-path."""
    handler = functools.partial(QuietFiles, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def opened(browser, address, choices="view=overview", size=(1366, 650), **options):
    """The test fails if the page throws, or asks for anything outside its own folder."""
    with browser.new_context(viewport={"width": size[0], "height": size[1]}, **options) as context:
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        page = context.new_page()
        page.goto(f"{address}#{choices}")
        yield settled(page)
    assert faults == []


def settled(page):
    page.evaluate(SETTLED)
    return page


def visit(page, choices):
    """As when the address is edited, which does not load the page again."""
    page.evaluate("(hash) => { location.hash = hash; }", choices)
    return settled(page)


def description(page):
    return page.evaluate("async () => (await import('./network.js')).network")


def tensors_on(page, *names):
    return [
        np.frombuffer(base64.b64decode(text), "<f4").reshape(shape)
        for shape, text in page.evaluate(READ_TENSORS, names)
    ]


def each_screen(page):
    """Go through every view, and every card before and after its question. Yields their names."""
    for view in VIEWS:
        visit(page, f"view={view}")
        yield view
    visit(page, "card=1")
    while True:
        title = page.locator("#tour h2").text_content()
        yield title
        if page.locator(".options").count():
            page.locator(".options button").first.dispatch_event("click")
            settled(page)
            yield f"{title}, answered"
        if page.locator("#tour .primary").text_content() == "Finish":
            return
        page.locator("#tour .primary").dispatch_event("click")
        settled(page)


def assert_rows_hold(rows, expected, everything):
    """Each product is one, each sum adds up, a copy's source is right, and the end is the value."""
    terms = []
    for row in rows:
        if "factors" in row:
            assert row["value"] == pytest.approx(np.prod(row["factors"]))
        if row["kind"] == "term":
            terms.append(row["value"])
        if row["kind"] == "total":
            assert row["value"] == pytest.approx(sum(terms))
            terms = []
        if copy := re.fullmatch(r"(\w+)\[([\d, ]+)\]", row.get("formula", "")):
            assert everything[copy[1]][tuple(map(int, copy[2].split(",")))] == expected
    assert not terms


def assert_page_agrees(page, network, choices=""):
    """Every tensor, and the arithmetic of a few values of each. Returns the names without any."""
    visit(page, f"view=overview&label={LABEL}&{choices}")
    names = [tensor["name"] for tensor in description(page)["tensors"]]
    shown = dict(zip(names, tensors_on(page, *names), strict=True))
    label = network.run.class_names[LABEL]
    fetched = dict(zip(names, network.fetch(names, shown["X"], [label]), strict=True))
    rng, asked = np.random.RandomState(0), []
    margins = {
        name: 1e-4 * abs(values.astype(float)).max() + 1e-9 for name, values in fetched.items()
    }
    for name, values in fetched.items():
        assert shown[name].shape == values.shape, name
        np.testing.assert_allclose(shown[name], values, atol=margins[name], rtol=1e-3, err_msg=name)
        places = {0, values.size - 1, abs(values.astype(float)).argmax(), rng.randint(values.size)}
        asked += [(name, [int(i) for i in np.unravel_index(k, values.shape)]) for k in places]

    unexplained = set()
    for (name, index), found in zip(asked, json.loads(page.evaluate(EXPLAIN, asked)), strict=True):
        expected = fetched[name][tuple(index)]
        if found.get("isUnexplained"):
            unexplained.add(name)
        elif name not in GIVEN:
            assert_rows_hold(found["rows"], expected, fetched)
            close = pytest.approx(float(expected), rel=2e-3, abs=margins[name])
            assert found["rows"][-1]["value"] == close, (name, index)
    return unexplained


def assert_explored(browser, checkpoint, parts=None):
    """Returns the tensors that have no arithmetic, and the text of each view and card."""
    with (
        serving(checkpoint, parts) as address,
        opened(browser, address) as page,
        capsnet.restore(checkpoint, fast=False, parts=parts) as network,
    ):
        unexplained, texts = assert_page_agrees(page, network), {}
        for screen in each_screen(page):
            assert page.locator("#message").is_hidden(), page.locator("#message").text_content()
            texts[screen] = page.locator("#stage").inner_text()
            assert not re.search(r"NaN|undefined|null|Infinity|\[object", texts[screen]), screen
    return unexplained, texts
