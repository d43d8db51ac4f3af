"""Tell tables and zips from the files that prepare does not read."""

import zipfile
from pathlib import Path

from capsnet_support.data.formats import is_npz
from capsnet_support.data.published import visible

NOT_READ = {  # by how a file begins
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which can run code",
    (b"\x89HDF", b"MATLAB", b"PAR1", b"ARROW1", b"\x93NUMPY"): "arrays in a form that is not read",
    (b"\0\0\x08\x01", b"\0\0\x08\x03"): "one IDX file, without the rest of its set",
    (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"RIFF"): "one picture",
    (b"version https://git-lfs", b"<!DOCTYPE", b"<!doctype", b"<html"): "a link to the data",
}
ADVICE = {  # by how its name ends
    (".xls", ".xlsx", ".ods", ".numbers"): "a workbook; save it as CSV UTF-8",
    (".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".bz2", ".xz"): "an archive; unpack it first",
    (".pdf",): "a PDF; save its pages as pictures",
    (".pt", ".pth", ".pkl", ".pickle", ".pkl.gz"): "a pickle; save its arrays with np.savez",
    (".json", ".arff", ".tfrecord", ".tfrecords"): "of a kind that is not read; use np.savez",
}
TABLE_ENDINGS = tuple(
    f".{kind}{packed}" for kind in ("csv", "tsv", "txt") for packed in ("", ".gz")
)


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(TABLE_ENDINGS)


def is_zip_of_files(path: Path) -> bool:
    return zipfile.is_zipfile(path) and not is_npz(path)


def foreign_kind(path: Path) -> str | None:
    """What a file is and what to do with it, if it is of a kind that no data reader takes."""
    with path.open("rb") as file:
        start = file.read(32)
    kinds = [kind for ends, kind in ADVICE.items() if path.name.lower().endswith(ends)]
    for signatures, kind in NOT_READ.items():
        if start.startswith(signatures):
            kinds.append(f"{kind}; give folders of pictures, a table of pixels or an .npz")
    return next(iter(kinds), None)


def foreign_files(folder: Path) -> str | None:
    """What a folder of files holds and what to do, if all that it can tell of them is foreign."""
    if (folder / "data_batch_1").exists():
        return "CIFAR's Python version, whose pickles are never opened; get its binary version"
    if any(path.suffix.lower() == ".npz" for path in visible(folder)):
        return "several .npz files; name one"
    kinds = ((path, foreign_kind(path)) for path in visible(folder)[:20] if path.is_file())
    return next((f"{path.name}, {kind}" for path, kind in kinds if kind), None)
