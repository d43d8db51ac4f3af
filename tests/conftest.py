import gc
import os
import shutil

import narrow
import numpy as np
import pytest
from helpers import AWKWARD_NAMES, DIGITS, OWN_PARTS, ROOT, TINY_FLAGS, Result, edited, some_digits
from hypothesis import settings
from playwright.sync_api import sync_playwright

import capsnet
from capsnet_support.data.published import DOWNLOADS
from capsnet_tools.__main__ import main as tools_main
from capsnet_tools.compare.contenders import Contender

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tests are of the CPU; `check` is for a GPU
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests")])  # for child processes
gc.freeze()  # building graphs is most of the suite's time, and collecting garbage a part of that
gc.set_threshold(100_000)

SLOW_FIXTURES = {"browser", "digit_run", "deep_run"}
GROUPS = {  # by a slow fixture, or by a file
    "digit_run": "digits",
    "wide_run": "test_export",
    **dict.fromkeys(["test_cluster", "test_server", "test_resume", "test_nothing_lost"], "forks"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two processes run the tests. A file stays in one, and so do the users of a slow fixture."""
    for item in items:
        keys = [name for name in (*item.fixturenames, item.path.stem) if name in GROUPS]
        if SLOW_FIXTURES & {*item.fixturenames} and not item.get_closest_marker("published"):
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(GROUPS[keys[0]] if keys else item.path.stem))


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    """Point the named data sets at a folder that does not exist, and join no real cluster."""
    monkeypatch.delenv("TF_CONFIG", raising=False)
    monkeypatch.setenv("CAPSNET_CACHE", str(tmp_path / "cache"))
    for name, (_, *sums) in DOWNLOADS.items():
        monkeypatch.setitem(DOWNLOADS, name, ((tmp_path / "none").as_uri() + "/", *sums))


@pytest.fixture
def full_size():
    """The script as it is written, which the shipped and the stored runs need."""
    with narrow.full_size():
        yield


@pytest.fixture
def full_depth():
    with narrow.full_depth():
        yield


@pytest.fixture
def edit(tmp_path_factory):
    """Put an edited copy, as narrow as the tests' own network, in the place of the module."""
    as_it_was = dict(vars(capsnet))

    def apply(*changes, narrowed=narrow.NARROWED):
        path = tmp_path_factory.mktemp("script") / "capsnet.py"
        path.write_text(edited(narrowed, *changes), "utf-8")
        for name in capsnet.SCRIPT.source.functions:  # which the edit may have renamed
            delattr(capsnet, name)
        capsnet.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(capsnet))

    yield apply
    for name in vars(capsnet).keys() - as_it_was.keys():
        delattr(capsnet, name)
    vars(capsnet).update(as_it_was)


@pytest.fixture
def read(tool, tmp_path):
    """predict's answers for some Pillow images."""

    def run(pictures, *flags):
        for number, picture in enumerate(pictures):
            picture.save(tmp_path / f"{number:02}.png")
        return tool("predict", tmp_path, "--json", *flags).json()

    return run


@pytest.fixture
def untimed(monkeypatch):
    """A comparison first builds each network only to time it."""
    monkeypatch.setattr(Contender, "seconds_per_step", lambda *_: 1.0)


@pytest.fixture
def cli(capfd):
    """Run a capsnet.py command in this process."""
    return lambda *arguments: Result.of(capsnet.main, arguments, capfd)


@pytest.fixture
def tool(capfd):
    """Run a capsnet_tools command in this process."""
    return lambda *arguments: Result.of(tools_main, arguments, capfd)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def digits():
    with np.load(DIGITS) as archive:
        return dict(archive)


@pytest.fixture(scope="session")
def tiny_arrays(digits):
    """Three digits at 18×18: 18 train and 3 validate, so an epoch is batches of 7, 7 and 4."""
    train = np.add.outer([0, 400, 800], np.arange(7)).ravel()
    test = np.add.outer([0, 100, 200], np.arange(3)).ravel()
    return {
        "x_train": digits["x_train"][train, 5:23, 5:23],
        "y_train": digits["y_train"][train],
        "x_test": digits["x_test"][test, 5:23, 5:23],
        "y_test": digits["y_test"][test],
    }


@pytest.fixture(scope="session")
def tiny(tiny_arrays, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "tiny.npz"
    np.savez(path, **tiny_arrays)
    return path


@pytest.fixture(scope="session")
def three_digits(digits, tmp_path_factory):
    """Enough to learn from in a few steps. 0, 1 and 4 are labelled 1, 2 and 0, to be new to all."""
    arrays = {}
    for part, each in (("train", 150), ("test", 50)):
        images, labels = some_digits(digits, each, labels=[0, 1, 4], part=part)
        arrays |= {f"x_{part}": images, f"y_{part}": (labels + 1) % 5}
    np.savez(path := tmp_path_factory.mktemp("data") / "three.npz", **arrays)
    return path


@pytest.fixture(scope="session")
def tiny_run(tiny, tmp_path_factory):
    """An unbroken run of two epochs. Tests that would change it take `run_copy`."""
    folder = tmp_path_factory.mktemp("run")
    assert capsnet.main(["train", f"--data={tiny}", f"--checkpoint={folder}", *TINY_FLAGS]) == 0
    return folder


@pytest.fixture(scope="session")
def named_run(tiny_arrays, tmp_path_factory):
    """One epoch on non-square colour images whose classes have awkward names."""
    folder = tmp_path_factory.mktemp("named")
    colour = {
        key: np.stack([value, value // 2, 255 - value], axis=-1)[:, 1:] if key[0] == "x" else value
        for key, value in tiny_arrays.items()
    }
    np.savez(folder / "data.npz", **colour, class_names=AWKWARD_NAMES)
    flags = [
        f"--data={folder / 'data.npz'}",
        "--preset=article",
        "--epochs=1",
        "--routing-rounds=3",
        "--w-stddev=1",
    ]
    assert capsnet.main(["train", f"--checkpoint={folder}", *flags]) == 0
    return folder


@pytest.fixture(scope="session")
def wide_run(tmp_path_factory):
    """The deep stem on colour images that it steps down twice, and across only."""
    folder = tmp_path_factory.mktemp("wide")
    x, y = np.random.RandomState(0).randint(0, 256, (12, 19, 70, 3)), np.arange(12) % 3
    np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    capsnet.fit(folder / "data.npz", "deep", checkpoint=folder, epochs=2)
    return folder


@pytest.fixture(scope="session")
def parts_run(tiny, tmp_path_factory):
    """With the functions of own_parts.py."""
    folder = tmp_path_factory.mktemp("parts")
    capsnet.fit(tiny, "tuned", checkpoint=folder, epochs=1, batch_size=8, parts=OWN_PARTS)
    return folder


@pytest.fixture
def run_copy(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "copy")


@pytest.fixture
def digit_run(digit_folder, full_depth):
    """A network that has really learned the bundled digits. The shipped reader opens beside it."""
    return digit_folder


@pytest.fixture(scope="session")
@narrow.full_depth()
def digit_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    flags = ["--fast", "--preset=paper", "--routing-rounds=2", "--epochs=3", "--batch-size=50"]
    flags += ["--schedule=linear", "--shift=1", "--learning-rate=0.005"]
    assert capsnet.main(["train", f"--data={DIGITS}", f"--checkpoint={folder}", *flags]) == 0
    return folder
