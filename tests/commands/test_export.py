import json

import numpy as np
import pytest
from helpers import ARTICLE_RECORD, AWKWARD_NAMES, run_file, saved_arrays
from runtimes import RUNTIMES

import capsnet


@pytest.mark.parametrize("form", RUNTIMES)
def test_an_export_matches_the_checkpoint_in_its_own_runtime(form, tool, named_run, tmp_path):
    path = tmp_path / "new" / "model"
    command = ["export", "--format", form, "--checkpoint", named_run, "--output", path]
    assert tool(*command).ok().err == ""
    (names,) = tmp_path.rglob("*classes.json")
    assert json.loads(names.read_bytes()) == AWKWARD_NAMES
    with capsnet.restore(named_run) as network:
        for count in (1, 7):
            images = np.random.RandomState(count).rand(count, 17, 18, 3).astype("float32")
            found = RUNTIMES[form](path, images)
            np.testing.assert_array_equal(found["class"], network.fetch("y_pred", images))
            for key, name in (("lengths", "y_proba"), ("capsules", "caps2_output")):
                expected = network.fetch(name, images)[:, 0, ..., 0]
                assert (found[key].shape, found[key].dtype) == (expected.shape, expected.dtype)
                np.testing.assert_allclose(found[key], expected, rtol=0, atol=1e-4)
    tool(*command).refused("exists")


@pytest.mark.slow
@pytest.mark.parametrize("form", RUNTIMES)
def test_the_deep_stem_exports_too(form, tool, wide_run, tmp_path):
    path = tmp_path / "model"
    tool("export", "--format", form, "--checkpoint", wide_run, "--output", path).ok()
    images = np.random.RandomState(0).rand(3, 19, 70, 3).astype("float32")
    with capsnet.restore(wide_run) as network:
        expected = network.predict(images).lengths
    np.testing.assert_allclose(RUNTIMES[form](path, images)["lengths"], expected, atol=1e-4)


@pytest.mark.slow
def test_an_op_that_litert_lacks_is_named(tool, tiny, tmp_path):
    parts, run = tmp_path / "parts.py", tmp_path / "run"
    parts.write_text("from capsnet import tf\nsquash = lambda s, axis: tf.math.bessel_i0e(s)\n")
    capsnet.fit(tiny, "tuned", checkpoint=run, max_steps=0, parts=parts)
    flags = ["--checkpoint", run, "--parts", parts, "--output", tmp_path / "out" / "model"]
    tool("export", "--format=litert", *flags).refused("it lacks BesselI0e")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.slow
def test_shared_weights_score_the_same_and_are_never_overwritten(
    tool, cli, tiny, tiny_run, tmp_path
):
    shared = tmp_path / "shared"
    tool("export", "--format=weights", "--checkpoint", tiny_run, "--output", shared).ok()
    assert saved_arrays(shared, "best").keys() == ARTICLE_RECORD["weight_scales"].keys()
    expected = cli("eval", "--checkpoint", tiny_run, "--json").json()
    assert cli("eval", "--checkpoint", shared, "--data", tiny, "--json").json() == expected
    cli("train", "--checkpoint", shared).refused("never overwrites", "--init-from")
    flags = ["--data", tiny, "--max-steps=1", "--init-from", shared]
    cli("train", "--checkpoint", tmp_path / "next", *flags).ok()


def test_shared_weights_tell_of_no_training_image_unless_asked(tool, cli, tiny, tiny_run, tmp_path):
    for flags, seen in (([], 0), (["--keep-hashes"], 18)):
        shared = tmp_path / str(seen)
        tool(
            "export", "--format=weights", "--checkpoint", tiny_run, "--output", shared, *flags
        ).ok()
        record = (shared / "run.json").read_text()
        assert (run_file(tiny_run)["seen"]["train"][:8] in record) == bool(seen)
        assert "batch" not in " ".join(run_file(shared)["check"])
    scored = cli("eval", "--checkpoint", shared, "--data", tiny, "--split=train", "--json")
    assert scored.json()["seen"] == 18
