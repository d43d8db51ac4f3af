"""The default network's page in a real browser, with each of its two backends."""

import base64
import contextlib
import re
from unittest import mock

import numpy as np
import pytest
import reference
from explored import (
    CHOSEN,
    VIEWS,
    assert_page_agrees,
    description,
    each_screen,
    opened,
    serving,
    serving_files,
    settled,
    tensors_on,
    visit,
)
from helpers import ROOT
from narrow import full_size
from PIL import Image, ImageDraw, ImageOps
from playwright.sync_api import expect
from scipy import ndimage
from the_tour import take_the_tour
from visitors import in_firefox, on_a_phone

import capsnet
from capsnet_tools.__main__ import main as tools_main

DIGIT = ROOT / "docs" / "images" / "digit.jpg"
ONE = [(0.5, 0.15), (0.48, 0.85)]
SEVEN = [(0.2, 0.2), (0.8, 0.2), (0.4, 0.9)]
FOUR = [(0.3, 0.15), (0.15, 0.55), (0.7, 0.55)]  # with a one


@pytest.fixture(
    scope="module", params=["session", pytest.param("onnx", marks=pytest.mark.published)]
)
def address(request, browser, tmp_path_factory):
    site = tmp_path_factory.mktemp("host") / "course"
    with contextlib.ExitStack() as stack:
        with full_size(), mock.patch.dict("os.environ", npm_config_offline="true"):
            if request.param == "session":
                found = stack.enter_context(serving("pretrained"))
            else:
                assert tools_main(["explore", "--publish", str(site)]) == 0
                sizes = [path.stat().st_size for path in site.rglob("*")]
                assert sum(sizes) < 60e6 and max(sizes) < 25e6
                found = stack.enter_context(serving_files(site))
        yield found


@pytest.fixture
def network():
    with full_size():
        restored = capsnet.restore("pretrained", fast=False)
    with restored:
        yield restored


@pytest.fixture
def page(browser, address):
    with opened(browser, address) as found:
        yield found


def image_on(page):
    return tensors_on(settled(page), "X")[0]


def answer_on(page):
    return settled(page).locator("#answer").text_content()


def numbers_in(text):
    return [
        float(each)
        for each in re.findall(r"-?\d[\d.]*\d|\d", text.replace(",", "").replace("−", "-"))
    ]


def draw(page, points, button="left"):
    pad = page.locator(".pad").bounding_box()
    first, *others = [
        (pad["x"] + x * pad["width"], pad["y"] + y * pad["height"]) for x, y in points
    ]
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in others:
        page.mouse.move(*point, steps=3)
    page.mouse.up(button=button)
    return image_on(page)


def open_picture(page, path):
    before = page.url
    page.locator("input[type=file]").set_input_files(path)
    expect(page).not_to_have_url(before)
    return image_on(page)


def test_every_tensor_and_its_arithmetic_are_the_networks(page, network, digits):
    np.testing.assert_allclose(image_on(page)[0, ..., 0], digits["x_test"][700] / 255, atol=1e-6)
    lengths = [float(text) for text in page.locator("[data-class]").all_text_contents()]
    np.testing.assert_allclose(
        lengths, network.predict(digits["x_test"][700]).lengths[0], atol=6e-4
    )
    assert assert_page_agrees(page, network, "example=18") == set()


def test_the_views_show_those_numbers(page, network):
    image = image_on(page)
    visit(page, "view=tensor&tensor=caps2_predicted")
    page.get_by_label("primary capsule, as a number").fill("500")
    settled(page).locator(".figures > figure > canvas").press("ArrowRight")
    for name in ("caps2_predicted", "caps1_output_tile", "caps1_output", "conv1", "hidden1"):
        page.get_by_label("Tensor", exact=True).select_option(name)
        expect(settled(page).locator("#arithmetic h3")).to_contain_text(f"{name}[")
        *index, value = numbers_in(page.locator("#arithmetic h3").text_content().split("[")[1])
        assert value == pytest.approx(network.fetch(name, image)[tuple(map(int, index))], rel=1e-3)
        assert numbers_in(page.locator("#arithmetic td").last.text_content()) == [value]
        assert not name.startswith("caps") or index[1] == 500  # the chosen capsule stays
    visit(page, "view=tensor&tensor=conv2")
    assert page.locator("#arithmetic figcaption").all_text_contents() == [
        "window",
        "kernel",
        "products",
    ]

    visit(page, "view=loss").get_by_label("True label").select_option("2")
    [value] = numbers_in(settled(page).locator("#margin-loss").text_content())
    assert value == pytest.approx(network.fetch("margin_loss", image, [2]), rel=1e-3)
    assert "weight of 0.392, where the article has 0.0005" in page.locator("main").inner_text()

    visit(page, "view=squash&example=18")  # its longest capsule is far beyond 5
    across = numbers_in(page.locator("main svg path").get_attribute("d").replace("h0", " "))[::2]
    assert len(across) == 1152 and max(across) < float(
        page.locator("main svg").get_attribute("width")
    )


def routed(predictions, rounds, axis):
    """The article's routing in NumPy, on [N, K, D]."""
    raw = np.zeros(predictions.shape[:2])
    for _ in range(rounds):
        couplings = np.exp(raw) / np.exp(raw).sum(axis, keepdims=True)
        capsules = reference.squash((couplings[..., None] * predictions).sum(0))
        raw = raw + (predictions * capsules).sum(-1)
    return couplings, np.linalg.norm(capsules, axis=-1)


@pytest.mark.parametrize(("choices", "axis"), [("", 1), ("&axis=1", 0)])
def test_further_rounds_and_the_wrong_axis_are_the_articles_routing(page, network, choices, axis):
    predictions = network.fetch("caps2_predicted", image_on(page))[0, ..., 0].astype(float)
    (start, before), (couplings, after) = (routed(predictions, n, axis) for n in (1, 6))
    text = visit(page, f"view=routing&round=6{choices}").locator("#movement").text_content()
    unmoved = (abs(couplings / start - 1) < 0.1).sum()
    expected = [start[0, 0], 6, unmoved, 11520, couplings.max(), 7, before[7], after[7], 7]
    np.testing.assert_allclose(numbers_in(text), expected, rtol=0.04)


def test_the_toy_follows_its_predictions_and_a_pause_goes_on(page):
    visit(page, "view=toy").locator(".handle").first.press("ArrowLeft")
    expect(page).to_have_url(re.compile("toy=0.55"))
    predictions = np.reshape(numbers_in(page.url.split("toy=")[-1].replace("%2C", " ")), (6, 2, 2))
    shown = [numbers_in(each)[0] for each in settled(page).locator("main h3").all_text_contents()]
    np.testing.assert_allclose(shown, routed(predictions, 3, 1)[1], atol=0.006)
    page.get_by_role("button", name="Step").click()

    page.get_by_role("link", name="Routing", exact=True).click()
    expect(page.locator("#movement")).to_contain_text("In round 2")  # and not the toy's 4
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    for expected in ("3", "5"):
        page.get_by_role("button", name="Play").click()
        page.clock.run_for(1500)
        page.get_by_role("button", name="Pause").click()
        page.clock.run_for(200)
        expect(page).to_have_url(re.compile(f"[#&]round={expected}"))


def test_back_reload_and_a_copied_address_keep_the_students_image(page, browser, address):
    example = image_on(page)
    np.testing.assert_array_equal(draw(page, ONE, button="right"), example)
    one = draw(page, ONE)
    assert answer_on(page) == "1"
    picture = open_picture(page, DIGIT)
    assert answer_on(page) == "7"
    seven = draw(page, SEVEN)
    assert answer_on(page) == "7" and not np.array_equal(seven, picture)
    page.get_by_label("Overlay").select_option("3")
    overlaid = image_on(page)
    page.get_by_role("button", name="Clear").click()
    assert answer_on(page) == "Draw on it" and not image_on(page).any()
    for expected in (overlaid, picture, one, example):
        page.go_back()
        np.testing.assert_array_equal(image_on(page), expected)

    page.go_forward()
    page.reload()
    np.testing.assert_array_equal(image_on(page), one)
    open_picture(page, DIGIT)  # the same file as before
    link = page.get_by_role("link", name="Loss", exact=True)
    link.hover()
    with opened(browser, address, link.get_attribute("href")[1:]) as other:
        np.testing.assert_array_equal(image_on(other), picture)


def test_a_second_finger_draws_nothing(page):
    pad, touch = page.locator(".pad").bounding_box(), page.context.new_cdp_session(page)

    def fingers(kind, *points):
        places = [
            {"id": k, "x": pad["x"] + x * pad["width"], "y": pad["y"] + y * pad["height"]}
            for k, (x, y) in enumerate(points)
        ]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": places})

    fingers("Start", ONE[0])
    fingers("Start", ONE[0], (0.9, 0.9))
    fingers("Move", ONE[1], (0.1, 0.6))
    fingers("End")
    expect(page.locator("#answer")).to_have_text("1")
    assert np.count_nonzero(image_on(page)[0].any(axis=0)) <= 5


def test_the_moves_are_scipys(page):
    plain = image_on(page)[0, ..., 0]
    turned = image_on(visit(page, "turn=30&view=loss"))[0, ..., 0]
    expected = ndimage.rotate(plain, -30, reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(turned, expected, atol=1e-5)
    moved = image_on(visit(page, "right=3&down=-2&view=loss"))[0, ..., 0]
    np.testing.assert_allclose(moved, ndimage.shift(plain, (-2, 3), order=1), atol=1e-5)
    page.get_by_label("An example of 7").first.click()
    np.testing.assert_array_equal(image_on(page)[0, ..., 0], plain)


def test_a_bad_picture_gets_a_message_that_a_good_one_clears(page, address, tmp_path):
    Image.new("L", (300, 200), 230).save(tmp_path / "blank.png")
    chooser = page.locator("input[type=file]")
    for path, words in [
        (ROOT / "README.md", "none of|cannot read"),
        (tmp_path / "blank.png", "no digit"),
    ]:
        chooser.set_input_files(path)
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"{path.name}: .*({words})"))
    draw(page, ONE)
    assert page.get_by_role("alert").count() == 0
    drag = {
        "x": 600,
        "y": 300,
        "data": {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1},
    }
    mouse = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", drag | {"type": kind})
    expect(page.get_by_role("alert")).to_contain_text("That is a folder")
    upright = ImageOps.exif_transpose(Image.open(DIGIT))
    ImageOps.invert(upright.convert("L")).save(tmp_path / "chalk.png")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_picture(page, tmp_path / "chalk.png")
    assert answer_on(page) == "7" and page.get_by_role("alert").count() == 0
    assert description(page)["backend"] == "session" or requests == []


def test_a_digit_is_found_beside_the_papers_edge(page, digits, tmp_path):
    for digit in (0, 3, 7):
        scan = np.full((140, 90), 250, np.uint8)
        scan[50:106, 10:66] -= np.kron(
            digits["x_test"][100 * digit] // 2, np.ones((2, 2), np.uint8)
        )
        scan[:, -2:] = 20
        Image.fromarray(scan).save(tmp_path / "scan.png")
        open_picture(page, tmp_path / "scan.png")
        assert answer_on(page) == str(digit)


def test_a_faulty_address_gets_a_message_or_the_nearest_sense(page):
    for choices, words in [
        ("view=nothing", "no view called nothing"),
        ("view=constructor", "no view called constructor"),
        ("view=tensor&tensor=<b>x", "no tensor <b>x"),
        ("view=tensor&tensor=caps2_output", "the network's output"),
    ]:
        assert words in visit(page, choices).locator("main").inner_text()
    for view in VIEWS:
        nonsense = (
            "turn=270&scale=0&example=-4&capsule=1e9&class=x&round=0.2&at=1,9e9,-3,&toy=1&maps=0"
        )
        visit(page, f"view={view}&{nonsense}")
        assert (
            page.get_by_role("alert").count() == 0
            and "NaN" not in page.locator("body").inner_text()
        )
    visit(page, "view=loss&picture=AAAA")
    expect(page.get_by_role("alert")).to_contain_text("cut short")


@pytest.fixture(params=["finger", "firefox"])
def visitor(request, browser, address):
    opening = on_a_phone(browser, address) if request.param == "finger" else in_firefox(address)
    with opening as found:
        yield found


def test_a_first_visit_gets_the_tour_and_each_card_can_be_done(visitor):
    take_the_tour(visitor)


def test_a_stray_stroke_is_undone_and_a_stroke_keeps_the_turn(visitor):
    def image():
        return visitor.evaluate("() => document.querySelector('.seen canvas').toDataURL()")

    visitor.visit("view=loss&example=3&turn=10")
    images = [image()]
    for stroke in (SEVEN, [(0.1, 0.9), (0.9, 0.95)]):
        visitor.drag(".pad", *stroke)
        images.append(image())
    assert len({*images}) == 3 and "turn=10" in visitor.evaluate("() => location.hash")
    visitor.tap("button", "Clear")
    for expected, answer in zip(images[::-1], (None, "7", "3"), strict=True):
        visitor.tap("button", "Undo")
        assert image() == expected and answer in (None, visitor.text("#answer"))


def test_a_large_photo_of_a_thin_pen_is_read_with_its_strokes_whole(visitor, tmp_path):
    for digit, strokes in (("1", [ONE]), ("7", [SEVEN]), ("4", [FOUR, ONE])):
        photo = Image.new("L", (4032, 3024), 210)
        for stroke in strokes:
            points = [(1100 + 1800 * x, 600 + 1800 * y) for x, y in stroke]
            ImageDraw.Draw(photo).line(points, 20, width=10)
        photo.save(tmp_path / "photo.jpg")
        visitor.drop(tmp_path / "photo.jpg")
        seen = base64.urlsafe_b64decode(visitor.evaluate(CHOSEN, "picture") + "==")
        ink = np.frombuffer(seen, np.uint8).reshape(28, 28) > 100
        assert (visitor.text("#answer"), ndimage.label(ink, np.ones((3, 3)))[1]) == (digit, 1)
        assert ink.any(axis=1).sum() >= 19


def test_all_that_can_be_dragged_follows_the_pointer(visitor):
    def chosen(key):
        return visitor.evaluate(CHOSEN, key)

    visitor.visit("view=toy")
    left, top, width, height = visitor.box_of(".plane")
    x, y, side, _ = visitor.box_of(".handle", "6")
    visitor.move_through(
        [
            (round(x + side / 2), round(y + side / 2)),
            (round(left + width / 2), round(top + height / 4)),
        ]
    )
    np.testing.assert_allclose(
        numbers_in(chosen("toy").replace(",", " "))[20:22], [0, 0.59], atol=0.02
    )

    visitor.visit("view=tensor&tensor=X")
    visitor.drag(".pickable", (0.1, 0.1), (0.52, 0.91))
    assert visitor.text("#arithmetic h3").startswith("X[0, 25, 14, 0]")
    visitor.visit("view=capsules&capsule=0")
    visitor.drag(".pickable", (0.1, 0.1), (0.9, 0.9))
    assert chosen("capsule") == str(35 * 32)
    visitor.drag("main [type=range]", (0.93, 0.5), (0.01, 0.5))
    assert chosen("capsule") == "0"


@pytest.mark.parametrize(
    ("view", "label", "typed", "key", "used", "limit"),
    [
        ("loss", "Turn, as a number", "158", "turn", "158", None),
        ("loss", "Turn, as a number", "-400", "turn", "-180", "from −180 to 180"),
        ("squash", "Try a length, as a number", "10", "length", "5", "from 0 to 5"),
        ("squash", "Try a length, as a number", "0.33", "length", "0.35", "in steps of 0.05"),
        ("decoder", "0, as a number", "0.12", "nudges", "0.12", None),
        ("sizes", "Images channels", "32", "channels", "16", "from 1 to 16"),
    ],
)
def test_a_number_box_means_what_it_shows(page, view, label, typed, key, used, limit):
    box = visit(page, f"view={view}").get_by_label(label, exact=True)
    box.select_text()
    page.keyboard.type(typed + "\n")
    assert box.input_value() == settled(page).evaluate(CHOSEN, key).split(",")[0] == used
    alerts = page.get_by_role("alert").all_text_contents()
    assert [limit in each for each in alerts] == ([True] if limit else [])


def test_one_capsule_class_and_label_hold_in_every_view(page, network):
    def heading(tensor):
        page.get_by_label("Tensor", exact=True).select_option(tensor)
        return settled(page).locator("#arithmetic h3").text_content()

    def go_to(tab):
        page.get_by_role("link", name=tab, exact=True).click()
        return settled(page)

    visit(page, "view=prediction&example=3&turn=180&capsule=500&class=9")
    assert "Class 9" in go_to("Tiles").locator(".figures .row").inner_text().splitlines()[0]
    go_to("Tensors")
    assert heading("caps2_predicted").startswith("caps2_predicted[0, 500, 9,")
    assert heading("y") == "y[0] = 3" and answer_on(page) != "3"
    assert heading("accuracy") == "accuracy = 0"
    assert "The label is 3, but" in page.locator(".answer").inner_text()
    assert heading("caps1_output").startswith("caps1_output[0, 500,")

    # A mouse that only passes chooses nothing. A click does, and the address keeps it.
    cells = page.locator(".pickable")
    cells.hover(position={"x": 2, "y": 2})
    expect(page.locator("#arithmetic h3")).to_contain_text("[0, 480, 0]")
    page.mouse.move(0, 0)
    expect(page.locator("#arithmetic h3")).to_contain_text("[0, 500,")
    cells.click(position={"x": 2, "y": 2})
    expect(page).to_have_url(re.compile("capsule=480"))
    page.reload()
    expect(page.locator("#arithmetic h3")).to_contain_text("[0, 480, 0]")

    lengths = np.linalg.norm(network.fetch("caps1_output", image_on(page))[0], axis=1)
    for capsule, is_zero in ((lengths.argmin(), True), (lengths.argmax(), False)):
        for view in ("tiles", "prediction"):
            text = visit(page, f"view={view}&example=3&turn=180&capsule={capsule}").inner_text(
                "main"
            )
            assert ("This capsule is zero" in text) == is_zero


def test_the_predictions_are_drawn_along_the_shown_rounds_capsule(page, network):
    predictions = network.fetch("caps2_predicted", image_on(page))[0, ..., 0].astype(float)
    couplings, _ = routed(predictions, 10, 1)
    along = predictions[:, 9] @ (couplings[:, 9] @ predictions[:, 9])
    places = []
    for capsule in (along.argmin(), abs(along).argmin(), along.argmax()):
        visit(page, f"view=routing&round=10&class=9&capsule={capsule}")
        places.append(float(page.locator("main svg circle").get_attribute("cx")))
    low, middle, high = places
    assert (high - middle) / (middle - low) == pytest.approx(-along.max() / along.min(), rel=0.01)
    assert "Rival classes grow too" in page.inner_text("#movement")


def test_the_tour_keeps_its_place_and_begins_again_after_its_end(page):
    visit(page, "card=2&view=convolutions&guess=").get_by_role("link", name="conv1").click()
    expect(page.locator("main .axes")).to_contain_text("conv1")
    expect(page.locator("#tour")).to_contain_text("2 of 21")
    visit(page, "card=8").get_by_role("link", name="Loss", exact=True).click()
    settled(page).reload()
    page.get_by_role("link", name="Tour, card 8").click()
    expect(page.locator("#tour")).to_contain_text("8 of 21")
    visit(page, "card=21").get_by_role("button", name="Finish").click()
    page.get_by_role("link", name="Tour", exact=True).click()
    expect(page.locator("#tour")).to_contain_text("1 of 21")


def test_the_page_goes_on_when_the_history_is_full(page):
    page.evaluate("() => { history.pushState = () => { throw new Error('quota'); }; }")
    page.get_by_role("link", name="Squash").click()
    expect(page.locator("main h2")).to_contain_text("Squash changes")
    expect(page).to_have_url(re.compile("view=squash"))


def test_an_address_that_is_cut_anywhere_says_so(page):
    draw(page, SEVEN)
    whole = page.url.split("#")[1]
    assert visit(page, whole + "&round=2").get_by_role("alert").count() == 0
    for length in range(whole.index("&"), len(whole)):
        expect(visit(page, whole[:length]).get_by_role("alert")).to_contain_text("cut short")


def test_a_digit_that_is_cropped_to_its_ink_keeps_its_strokes(page, digits, tmp_path):
    for row in range(0, 1000, 50):
        ink = Image.fromarray(digits["x_test"][row]).resize((112, 112), Image.Resampling.BICUBIC)
        ImageOps.invert(ink.crop(ink.point(lambda v: 255 * (v > 100)).getbbox())).save(
            tmp_path / "cut.png"
        )
        found = open_picture(page, tmp_path / "cut.png")[0, ..., 0]
        assert answer_on(page) == str(row // 100), row
        assert found.sum() > 0.75 * digits["x_test"][row].sum() / 255, row


def test_on_a_phone_the_focus_stays_clear_of_the_pinned_controls(browser, address):
    with opened(browser, address, "view=decoder", size=(390, 720)) as page:
        assert page.locator("#network").is_visible()
        page.get_by_label("15, as a number").focus()
        for _ in range(31):
            page.keyboard.press("Shift+Tab")
            pinned = page.locator("main > .controls").bounding_box()
            assert page.locator(":focus").bounding_box()["y"] >= pinned["y"] + pinned["height"] - 1


OFF_SCREEN = """() => {
    const main = document.querySelector("main");
    const wanted = [
      ...document.querySelectorAll(".pad, #answer, #tour, nav [aria-current]"),
      ...main.querySelectorAll(".controls :is(button, input, select), #arithmetic h3"),
      main.querySelector(".figures :is(canvas, svg)"),
    ];
    const isOff = ({ left, top, right, bottom }) =>
      left < -1 || top < -1 || right > innerWidth + 1 || bottom > innerHeight + 1;
    const off = wanted.filter((node) => isOff(node.getBoundingClientRect()));
    const names = off.map((node) => node.outerHTML.slice(0, 80));
    return main.scrollWidth > main.clientWidth ? [...names, "it scrolls sideways"] : names;
}"""


@pytest.mark.parametrize("size", [(1366, 650), (1024, 768), (390, 720)], ids=str)
def test_each_control_is_on_the_screen_with_what_it_changes(browser, address, size):
    with opened(browser, address, size=size) as page:
        found = {screen: page.evaluate(OFF_SCREEN) for screen in each_screen(page)}
    assert {screen: off for screen, off in found.items() if off} == {}
