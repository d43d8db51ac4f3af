"""Write several files together, and keep temporary ones out of the user's way."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from capsnet_support.files import flush_to_disk, replacing
from capsnet_support.messages import STAND_IN, CapsNetError


def write_together(contents: dict[Path, bytes]) -> None:
    """Replace no file until all the new ones are on the disk."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            partial = stack.enter_context(replacing(path))
            partial.write_bytes(content)
            flush_to_disk(partial)


def partial_files(path: Path) -> list[Path]:
    """What `replacing` has left of `path`, if its process was killed."""
    return list(path.parent.glob(f".{path.name}.*.partial"))


@contextlib.contextmanager
def shown_as(scratch: str, name: str) -> Iterator[None]:
    """In notes and errors, call a temporary folder by the name of what it stands in for."""
    token = STAND_IN.set((scratch, name))
    try:
        yield
    except CapsNetError as error:
        raise CapsNetError(str(error).replace(scratch, name)) from error
    finally:
        STAND_IN.reset(token)
