"""The page with other networks than the default, and with other sizes."""

import base64
import re
import shutil
from dataclasses import replace
from unittest import mock
from urllib.parse import urlencode

import narrow
import numpy as np
import pytest
from explored import assert_explored, opened, serving, settled, tensors_on, visit
from helpers import AWKWARD_NAMES, OWN_PARTS, ROOT
from playwright.sync_api import expect

import capsnet
from capsnet import CapsNetError, tf

DIGIT = ROOT / "docs" / "images" / "digit.jpg"


def test_colour_three_rounds_and_awkward_names(browser, named_run):
    unexplained, texts = assert_explored(browser, named_run)
    assert unexplained == set()
    assert all(name in texts["routing"] and name in texts["loss"] for name in AWKWARD_NAMES)
    assert "has 3 rounds, where the article's has 2" in texts["routing"]
    assert "it draws black" in texts["decoder"]
    assert "it draws black" in texts["The decoder draws it again"]


def test_the_deep_stem_on_a_large_image(browser, wide_run):
    unexplained, texts = assert_explored(browser, wide_run)
    assert unexplained == set()
    assert "Pooling keeps" in texts["convolutions"]


def test_200_classes_and_one_round(browser, tmp_path):
    x = np.random.RandomState(0).randint(0, 256, (400, 17, 17))
    data = x, np.arange(400) % 200
    capsnet.fit(data, "tuned", checkpoint=tmp_path, max_steps=0, routing_rounds=1)
    unexplained, texts = assert_explored(browser, tmp_path)
    assert unexplained == set()
    assert "10 of the 200 classes have a dot" in texts["loss"]
    assert "Every coupling starts at 0.005" in texts["routing"]


def test_a_replaced_step_is_named_and_not_explained(browser, parts_run):
    unexplained, texts = assert_explored(browser, parts_run, OWN_PARTS)
    assert {"hidden_capsules", "scores", "caps2_output", "loss"} <= unexplained
    assert not unexplained & {"conv1", "margin_loss", "stock_loss", "decoder_output"}
    for view in ("tiles", "prediction", "routing", "toy"):
        assert "routing is mean_vote() in own_parts.py" in texts[view]
    assert "own loss gives 10" in texts["loss"]


def test_a_loss_without_the_drawing_is_not_said_to_have_one(browser, tiny, tmp_path):
    parts = tmp_path / "margin.py"
    parts.write_text("def loss(tensors, settings):\n    return tensors['margin_loss']\n")
    capsnet.fit(tiny, "tuned", checkpoint=tmp_path / "run", max_steps=0, parts=parts)
    _, texts = assert_explored(browser, tmp_path / "run", parts)
    assert "loss() in margin.py" in texts["loss"] and "for the drawing" not in texts["loss"]
    assert "has learned nothing" in texts["decoder"] and "training found" not in texts["decoder"]
    assert "reconstruction_loss" not in texts["One number to lower"].split("Try:")[0]


def test_tied_lengths_give_no_answer_and_a_server_that_is_back_is_followed(browser, tiny, tmp_path):
    capsnet.fit(tiny, "article", checkpoint=tmp_path, max_steps=0, w_stddev=1e-4)
    with serving(tmp_path) as address, opened(browser, address, "view=routing") as page:
        assert page.inner_text("#answer") == "It has learned nothing yet"
        assert "longest" not in page.inner_text("#movement")

        page.route("**/api/**", lambda route: route.abort())
        page.get_by_role("button", name="Clear").click()
        expect(page.get_by_role("alert")).to_contain_text("has stopped")
        page.unroute("**/api/**")
        expect(page.locator("#answer")).to_have_text("Draw on it")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_published_routing_shows_its_couplings(browser, tiny, tmp_path):
    capsnet.fit(tiny, "tuned", checkpoint=tmp_path, max_steps=0, routing="em")
    _, texts = assert_explored(browser, tmp_path)
    assert "It is done by em. Shown: the strongest couplings" in texts["overview"]


def test_a_network_for_pairs_has_two_answers_and_two_labels(browser, full_depth):
    with serving("pretrained-overlap") as address, opened(browser, address, "view=loss") as page:
        assert set(page.locator("#answer").text_content().split(" and ")) == {"7", "2"}
        lengths, loss = (each.ravel() for each in tensors_on(page, "y_proba", "margin_loss"))
        costs = 0.5 * np.maximum(0, lengths - 0.1) ** 2
        costs[[2, 7]] = np.maximum(0, 0.9 - lengths[[2, 7]]) ** 2
        assert loss[0] == pytest.approx(costs.sum(), rel=1e-4)

        visit(page, "view=loss&second=2&drawing=")  # whose first label follows the answer
        first, second = (page.get_by_label(f"True label {number}") for number in (1, 2))
        for changed, other in ((second, first), (first, second)):
            before = other.input_value()
            changed.select_option(before)
            assert settled(page) and other.input_value() == before

        # A 1 across a 0, each as a stroke of the pad.
        turns = np.linspace(0, 2 * np.pi, 20)
        zero = np.c_[105 + 50 * np.sin(turns), 128 - 85 * np.cos(turns)]
        strokes = [zero.astype(np.uint8).tobytes(), bytes([185, 40, 160, 215])]
        drawing = ".".join(base64.urlsafe_b64encode(each).decode().rstrip("=") for each in strokes)
        visit(page, f"view=decoder&drawing={drawing}")
        assert set(page.locator("#apart figcaption").all_text_contents()) == {"0", "1", "Both"}

        page.locator("input[type=file]").set_input_files(DIGIT)
        expect(page.locator("#answer")).to_contain_text("7 and")


def test_it_follows_training_and_a_run_that_is_made_anew(browser, tiny, tmp_path):
    run = tmp_path / "run"

    def lengths_after_a_poll():
        page.clock.run_for(5000)
        with capsnet.restore(run) as network:
            return network.fetch("y_proba", image)

    capsnet.fit(tiny, "tuned", checkpoint=run, max_steps=0, schedule="constant")
    with serving(run) as address, opened(browser, address, "view=routing&example=1") as page:
        page.clock.install()
        page.reload()
        [image] = tensors_on(settled(page), "X")
        capsnet.fit(checkpoint=run, max_steps=1)
        expected = lengths_after_a_poll()
        expect(page.locator("#network")).to_have_text("run, after 1 step")
        np.testing.assert_allclose(tensors_on(settled(page), "y_proba")[0], expected, rtol=1e-3)

        shutil.rmtree(run)
        page.clock.run_for(5000)
        expect(page.get_by_role("alert")).to_contain_text("no checkpoint at")
        capsnet.fit(tiny, "tuned", checkpoint=run, max_steps=1, routing_rounds=3)
        expected = lengths_after_a_poll()
        expect(page.locator("main")).to_contain_text("has 3 rounds")
        np.testing.assert_allclose(tensors_on(settled(page), "y_proba")[0], expected, rtol=1e-3)
        assert page.get_by_role("alert").count() == 0


def random_sizes(rng):
    limits = {"height": 40, "width": 40, "channels": 4, "batch": 9, "filters1": 20, "maps": 6}
    limits |= {"kernel1": 14, "kernel2": 12, "stride1": 4, "stride2": 4, "dims1": 10}
    sizes = {key: int(rng.randint(1, limit)) for key, limit in limits.items()}
    sizes |= {key: int(rng.randint(2, 20)) for key in ("classes", "dims2")}
    return sizes | {key: str(rng.choice(["valid", "same"])) for key in ("padding1", "padding2")}


def built_with(lines, sizes):
    """The script's graph, with the page's own lines in place of its constants."""
    constants = {"tf": tf}
    exec(lines, constants)
    del constants["__builtins__"]
    with mock.patch.multiple(capsnet, **constants), tf.Graph().as_default():
        settings = replace(capsnet.ARTICLE, caps2_dims=capsnet.caps2_n_dims)
        shape = sizes["height"], sizes["width"], sizes["channels"]
        tensors = capsnet.build_graph(settings, shape, capsnet.caps2_n_caps, optimiser=False)
        shapes = {
            name: [size or capsnet.batch_size for size in tensor.shape]
            for name, tensor in tensors.items()
            if name not in ("learning_rate", "is_training")
        }
        memory = sum(np.prod(shapes[name]) * tensors[name].dtype.size for name in shapes)
        return shapes, sum(np.prod(each.shape) for each in tf.trainable_variables()), memory


def test_other_sizes_give_the_shapes_that_build_graph_gives(browser, tiny_run):
    rng, refused = np.random.RandomState(0), 0
    script = (ROOT / "capsnet.py").read_text("utf-8").splitlines()
    with serving(tiny_run) as address, opened(browser, address) as page:
        for sizes in (random_sizes(rng) for _ in range(25)):
            visit(page, "view=sizes&" + urlencode(sizes))
            lines = page.locator("main details pre").text_content()
            totals = page.locator("#totals").inner_text()
            for line in lines.splitlines():
                assert script[int(line.split()[-1]) - 1].split()[0] == line.split()[0]
            try:
                with narrow.full_depth():
                    shapes, parameters, memory = built_with(lines, sizes)
            except CapsNetError as error:
                layer, why = str(error).split(";")[0].split("'s ")
                assert f"{layer} cannot be built" in totals and why in totals
                refused += 1
                continue
            shown = page.locator("[data-shape]").evaluate_all(
                "(all) => Object.fromEntries(all.map((n) => [n.dataset.shape, n.textContent]))"
            )
            as_text = {k: " × ".join(map(str, v)) or "one number" for k, v in shapes.items()}
            assert shown == as_text
            assert f"{parameters:,} parameters" in totals
            by_layer = re.findall(r"Parameters: (.*) = (.*)\.", page.inner_text("main"))
            counts = [int(count.replace(",", "")) for _, count in by_layer]
            assert [eval(formula.replace("×", "*")) for formula, _ in by_layer] == counts
            assert sum(counts) == parameters
            amount, unit = totals.rstrip(".\n").split()[-2:]
            assert float(amount) * {"kB": 1e3, "MB": 1e6}[unit] == pytest.approx(memory, rel=6e-3)
    assert 3 <= refused <= 15
