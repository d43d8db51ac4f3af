"""Rows of writing: their places on a page, the marks that they hold, and their order."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.marks import Mark, joined, tall_among, usual_height
from capsnet_tools.reading.chains import are_several_rows, centres_of, chains_of

LONG_ROW = 3  # heights of its writing; a shorter one shows no slope


class Row:
    def __init__(self, corners: Array) -> None:
        self.corners = corners  # [4, 2]: x and y, clockwise from the top left
        self.axes = corners[[1, 3]] - corners[0]  # along it, and down it
        self.width, self.height = np.linalg.norm(self.axes, axis=1).tolist()
        self.start, self.start_level = corners[[0, 3]].mean(axis=0).tolist()  # of its middle line
        self.end = self.start + float(self.axes[0, 0])
        self.slope = float(self.axes[0, 1] / max(self.axes[0, 0], 1))
        self.marks: list[Mark] = []

    def places(self, points: Array) -> Array:
        """From a page's rows and columns to fractions of the way along this row, and down it."""
        return np.asarray((points[:, ::-1] + 0.5 - self.corners[0]) @ np.linalg.inv(self.axes))

    def cell(self, place: float) -> Mark:
        """A mark without ink, where a character would be."""
        half = np.array([0.2 * self.height / self.width, 0.3])
        corners = np.add([place, 0.5], [-half, half]) @ self.axes + self.corners[0]
        return Mark(corners[:, ::-1].astype(int).clip(0), mass=0)

    def cut_from(self, page: Image.Image) -> Image.Image:
        size, corners = (round(self.width), round(self.height)), self.corners[[0, 3, 2, 1]].ravel()
        return page.transform(size, Image.Transform.QUAD, [*corners], Image.Resampling.BILINEAR)


def row_around(marks: list[Mark], page: Image.Image, side_margin: float, slope: float = 0) -> Row:
    """The margins are in heights of the writing. Those above and below leave room for signs."""
    whole, height = joined(marks), usual_height(marks)
    left = max(whole.left - side_margin * height, 0)
    right = min(whole.right + side_margin * height, page.width)
    levels = whole.points[:, 0] - slope * whole.points[:, 1]  # where each pixel would be at x = 0
    top, bottom = levels.min() - 0.3 * height, levels.max() + 1 + 0.3 * height
    x, y = np.array([left, right, right, left]), np.array([top, top, bottom, bottom])
    return Row(np.c_[x, y + slope * x if slope else y.clip(0, page.height)])


def row_along(marks: list[Mark], page: Image.Image) -> Row:
    """A row of these marks, which climbs or falls as they do."""
    x, y = centres_of(tall_among(marks))
    is_long = np.ptp(x) > LONG_ROW * usual_height(marks)
    row = row_around(marks, page, side_margin=1, slope=np.polyfit(x, y, 1)[0] if is_long else 0)
    row.marks = list(marks)
    return row


def rows_of(groups: list[list[Mark]], page: Image.Image) -> list[Row]:
    """A group may be several close rows. One of a mark or two may lie within a longer row."""
    chains = [own for g in groups for own in (chains_of(g) if are_several_rows(g) else [g])]
    rows = [row_along(chain, page) for chain in chains if chain[2:]]
    short = [chain for chain in chains if not chain[2:]]
    outside = share_out([mark for chain in short for mark in chain], rows, page)
    rest = ([mark for mark in chain if mark in outside] for chain in short)
    return rows + [row_along(marks, page) for marks in rest if marks]


def side_by_side(marks: list[Mark], page: Image.Image) -> list[list[Mark]]:
    """Widen each mark by its own height, and group those that then meet."""
    canvas = np.zeros((page.height, page.width), bool)
    for mark in marks:
        left, right = max(0, mark.left - mark.height), mark.right + mark.height
        canvas[mark.top + mark.height // 4 : mark.bottom - mark.height // 8, left:right] = True
    numbers, _ = ndimage.label(canvas)
    groups: dict[int, list[Mark]] = {}
    for mark in marks:
        groups.setdefault(numbers[mark.top + mark.height // 2, mark.left], []).append(mark)
    return list(groups.values())


def share_out(marks: list[Mark], rows: list[Row], page: Image.Image) -> dict[Mark, float]:
    """Give each mark to its row. Returns the others, with the fraction of each that is in a row."""
    if not marks:  # the canvas is as large as the page
        return {}
    canvas = Image.new("I", page.size)
    for inset in (0, 0.25):  # the boxes of close rows overlap, and their middles do not
        for number, row in enumerate(rows, 1):
            corners = row.corners + np.outer([inset, inset, -inset, -inset], row.axes[1])
            ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=number)
    numbers, others = np.asarray(canvas), {}
    for mark in marks:
        fractions = np.bincount(numbers[tuple(mark.points.T)]) / len(mark.points)
        if number := int(fractions.argmax()):
            rows[number - 1].marks.append(mark)
        else:
            others[mark] = 1 - fractions[0]
    return others


def in_lines(rows: list[Row]) -> list[list[Row]]:
    """From the top. A row goes on from the one that is most level with its start."""
    widths = [row.width for row in rows]
    slope = float(np.average([row.slope for row in rows], weights=widths)) if rows else 0

    def level(row: Row, x: float) -> float:
        """Of its middle line, which goes on beyond its ends as the page's rows do."""
        inside = min(max(x, row.start), row.end)
        return float(row.start_level + row.slope * (inside - row.start) + slope * (x - inside))

    lines: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: row.corners[:, 0].mean()):
        steps = [
            abs(row.start_level - level(end, row.start)) / max(row.height, end.height)
            for *_, end in lines
        ]
        if min(steps, default=1) < 0.4:
            lines[int(np.argmin(steps))].append(row)
        else:
            lines.append([row])
    middle = float(np.mean([row.corners[:, 0] for row in rows] or 0))
    return sorted(lines, key=lambda line: level(line[0], middle))
