"""Say what a file is, and what to do with it, when it is not what a command reads."""

import zipfile
from pathlib import Path

from capsnet_support.messages import command

TABLE_ENDINGS = tuple(
    f".{kind}{packed}" for kind in ("csv", "tsv", "txt") for packed in ("", ".gz")
)
SAVE_ARRAYS = "load it with the program that wrote it, and save its arrays with np.savez"
SIGNATURES = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        f"a pickle, which is never opened because it can run code; if you trust it, {SAVE_ARRAYS}"
    ),
    (b"\x89HDF",): f"an HDF5 file; {SAVE_ARRAYS}",
    (b"MATLAB",): f"a MATLAB file that is not laid out as SVHN's are; {SAVE_ARRAYS}",
    (b"PAR1", b"ARROW1"): f"a Parquet or Arrow table; {SAVE_ARRAYS}",
    (b"\x93NUMPY",): "one array alone; save the images and their labels together with np.savez",
    (b"\0\0\x08\x01", b"\0\0\x08\x03"): "one IDX file; name the folder that holds the whole set",
    (b"7z\xbc\xaf", b"Rar!", b"BZh", b"\xfd7zXZ"): "an archive; unpack it, and name the folder",
    (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"RIFF"): (
        "one picture; predict classifies it, and prepare turns folders of them into training data"
    ),
    (b"%PDF",): "a PDF; save its pages as pictures",
    (b"\xd0\xcf\x11\xe0",): "a workbook; save it as CSV UTF-8",
    (b"version https://git-lfs",): "a Git LFS pointer; fetch the data with git lfs pull",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page; download the data itself",
}
ENDINGS = {
    (".xlsx", ".ods", ".numbers"): "a workbook; save it as CSV UTF-8",
    (".pt", ".pth", ".pkl", ".pickle", ".p", ".pkl.gz"): next(iter(SIGNATURES.values())),
    (".tar", ".tgz", ".tar.gz"): "an archive; unpack it, and name the folder",
    (".json", ".jsonl", ".arff", ".tfrecord", ".tfrecords"): f"of a kind not read; {SAVE_ARRAYS}",
}


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(TABLE_ENDINGS)


def prepare_first(path: Path) -> str:
    return f"turn it into training data with: {command('prepare', path, '--output', 'data.npz')}"


def foreign_kind(path: Path) -> str | None:
    """What a file is and what to do with it, if it is of a kind that no data reader takes."""
    with path.open("rb") as file:
        start = file.read(32)
    by_name = (kind for ends, kind in ENDINGS.items() if path.name.lower().endswith(ends))
    by_content = (kind for signatures, kind in SIGNATURES.items() if start.startswith(signatures))
    return next(by_name, None) or next(by_content, None)


def is_zip_of_files(path: Path) -> bool:
    """As against an .npz, which is a zip of arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False
    return path.suffix.lower() != ".npz" and not any(name.endswith(".npy") for name in names)


def other_than_npz(path: Path) -> str | None:
    """What a file is and what to do with it, unless it may be an .npz."""
    if kind := foreign_kind(path):
        return kind
    if is_table(path):
        return f"a table; {prepare_first(path)}"
    if is_zip_of_files(path):
        return f"a zip of other files than arrays; {prepare_first(path)}"
    if path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        return "no .npz, and of no other kind that is read; docs/data.md lists those"
    return None
