"""Draw a PDF's pages as pictures."""

from collections.abc import Iterator
from pathlib import Path

import pypdfium2

from capsnet_support.messages import CapsNetError
from capsnet_support.pictures.decode import Picture

PIXELS_PER_POINT = 300 / 72  # a page counts as a picture of 300 pixels an inch


def is_pdf(path: Path) -> bool:
    with path.open("rb") as file:
        return b"%PDF-" in file.read(1024)  # some servers put a few bytes before it


def pdf_pages(path: Path, side: int) -> Iterator[tuple[Picture, bool]]:
    """Each page, no larger than `side`, and whether the file has several."""
    try:
        with pypdfium2.PdfDocument(path) as document:
            document.init_forms()  # or what was typed into a form is not drawn
            for page in document:
                width, height = (PIXELS_PER_POINT * length for length in page.get_size())
                drawn = page.render(PIXELS_PER_POINT * min(1, side / max(width, height))).to_pil()
                page.close()
                yield (
                    Picture(drawn.convert("RGBA"), (round(width), round(height))),
                    len(document) > 1,
                )
    except pypdfium2.PdfiumError as error:
        raise CapsNetError(f"cannot read {path} ({error})") from error
