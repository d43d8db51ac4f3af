"""The data sets that --data takes by name: those that are fetched once, and the bundled one."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from capsnet_support.data.formats import IDX_FILES
from capsnet_support.files import write_atomically
from capsnet_support.messages import CapsNetError

DOWNLOADS = {  # the address, then the sha256 of each of IDX_FILES
    "mnist": (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
}
BUNDLED = "mnist-5k"


def download(name: str) -> Path:
    """Return the cache folder of a named data set, fetching the files that are missing or bad."""
    address, *sums = DOWNLOADS[name]
    folder = Path(os.environ.get("CAPSNET_CACHE") or Path.home() / ".cache" / "capsnet") / name
    for stem, expected in zip(IDX_FILES.values(), sums, strict=True):
        path = folder / f"{stem}.gz"
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == expected:
            continue
        try:
            with urllib.request.urlopen(address + path.name, timeout=30) as response:
                content = response.read()
            if hashlib.sha256(content).hexdigest() != expected:
                raise OSError("its sha256 sum is wrong")
        except (OSError, http.client.HTTPException) as error:
            raise CapsNetError(
                f"cannot download {address}{path.name} ({error}); "
                "put the four IDX files in a folder and pass --data FOLDER"
            ) from error
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return folder


def bundled_digits() -> Path:
    """A wheel carries them inside this package, and a checkout beside it."""
    package = Path(__file__).parent.parent
    in_wheel = package / "bundled" / "mnist_5k.npz"
    return in_wheel if in_wheel.exists() else package.parent / "data" / "mnist_5k.npz"
