"""The page in a real browser, with its numbers held to `network.fetch`."""

import contextlib
import os
import re
import shutil

import numpy as np
import pytest
from children import child
from helpers import AWKWARD_NAMES, OWN_PARTS, ROOT
from narrow import explore, full_size
from playwright.sync_api import expect, sync_playwright

import capsnet
from capsnet_tools.explorer.views import VIEWS


@contextlib.contextmanager
def exploring(*flags):
    with child(explore, *flags) as server:
        yield server.wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", server.printed()))[0]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("these tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def address(browser):
    with exploring() as found:
        yield found


@pytest.fixture(scope="module")
def network():
    with full_size():
        opened = capsnet.restore("pretrained")
    with opened:
        yield opened


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def settled(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def shown_lengths(page):
    return [float(text) for text in settled(page).locator("[data-class]").all_text_contents()]


def test_the_numbers_on_the_page_are_the_networks(page, address, network, digits):
    seven = digits["x_test"][700]
    page.goto(address)
    np.testing.assert_allclose(shown_lengths(page), network.predict(seven).lengths[0], atol=6e-4)

    page.get_by_role("link", name="caps2_predicted", exact=True).click()
    page.get_by_label("primary capsule").fill("500")
    settled(page).locator("main figure > canvas").press("ArrowUp")
    for tensor in ("caps2_predicted", "conv1", "routing_weights_round_2", "hidden1"):
        page.get_by_label("Tensor", exact=True).select_option(tensor)
        expect(page.locator("#arithmetic h3")).to_contain_text(f"{tensor}[")
        index, value = page.locator("#arithmetic h3").text_content().split("[")[1].split("] = ")
        expected = network.fetch(tensor, seven)[tuple(map(int, index.split(",")))]
        assert float(value.replace("−", "-")) == pytest.approx(expected, rel=1e-3, abs=1e-6)

    page.get_by_role("link", name="Loss", exact=True).click()
    page.get_by_label("The true label").select_option("2")
    value = float(settled(page).locator("#margin-loss").text_content().split("=")[1])
    assert value == pytest.approx(network.fetch("margin_loss", seven, [2]), rel=1e-3)


def test_a_drawing_is_read_and_survives_reload_and_back(page, address):
    page.goto(address)
    pad = settled(page).locator(".pad").bounding_box()
    page.mouse.move(pad["x"] + 130, pad["y"] + 40)
    page.mouse.down()
    page.mouse.move(pad["x"] + 120, pad["y"] + 210, steps=8)
    page.mouse.up()
    drawn = shown_lengths(page)
    assert np.argmax(drawn) == 1
    page.get_by_role("link", name="Routing", exact=True).click()
    page.reload()
    expect(page.locator("h2")).to_have_text("Routing by agreement")
    assert shown_lengths(page) == drawn
    page.go_back()
    expect(page.locator("h2")).to_have_text("From X to loss")


def test_a_bad_picture_gets_a_message_and_a_good_one_an_answer(page, address):
    page.goto(f"{address}?example=3")
    chooser = settled(page).locator("input[type=file]")
    chooser.set_input_files(ROOT / "README.md")
    expect(page.get_by_role("alert")).to_contain_text("The file is none of")
    chooser.set_input_files(ROOT / "docs" / "images" / "digit.jpg")
    expect(page.locator("#answer")).to_have_text("7")


def test_the_toy_moves_by_keyboard_and_the_routing_plays(page, address):
    page.goto(f"{address}?view=toy")
    before = settled(page).locator("main h3").first.text_content()
    page.locator(".handle").first.press("ArrowLeft")
    expect(page.locator("main h3").first).not_to_have_text(before)
    page.get_by_role("link", name="Routing", exact=True).click()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("main")).to_contain_text("In round 3")


def test_every_view_fits_a_narrow_window_and_keeps_names_as_text(page, named_run):
    page.set_viewport_size({"width": 380, "height": 800})
    with exploring(ROOT / "docs" / "images" / "digit.jpg", "--checkpoint", named_run) as address:
        for view in VIEWS:
            page.goto(f"{address}?view={view}")
            expect(settled(page).locator("main h2").first).to_be_visible()
            assert page.locator("html").evaluate("html => html.scrollWidth") <= 380, view
            assert page.get_by_role("alert").count() == 0
        expect(page.locator("#lengths")).to_contain_text(AWKWARD_NAMES[0])


def test_a_users_parts_show_in_the_views_that_still_hold(page, parts_run):
    with exploring("--checkpoint", parts_run, "--parts", OWN_PARTS) as address:
        page.goto(f"{address}?view=tiles")  # a view of the article's routing
        expect(settled(page).locator("main")).to_contain_text("It is done by mean_vote.")
        tabs = page.locator("#tabs a")
        assert tabs.all_text_contents() == ["Overview", "Tensors", "Prediction", "Loss", "Decoder"]
        page.get_by_role("link", name="scores", exact=True).click()
        expect(page.locator("#arithmetic h3")).to_contain_text("scores[")
        for tab, text in ((2, "in 5 numbers"), (3, "Your own loss gives 10"), (4, "dimension")):
            tabs.nth(tab).click()
            expect(settled(page).locator("main")).to_contain_text(text)
