"""Rows of writing: their places on a page, the marks that they hold, and their order."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.marks import Mark, joined, usual_height


class Row:
    def __init__(self, corners: Array) -> None:
        self.corners = corners  # [4, 2]: x and y, clockwise from the top left
        self.axes = corners[[1, 3]] - corners[0]  # along it, and down it
        self.width, self.height = np.linalg.norm(self.axes, axis=1).tolist()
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


def row_around(marks: list[Mark], page: Image.Image, side_margin: float) -> Row:
    """The margins are in heights of the writing. Those above and below leave room for signs."""
    whole, margins = joined(marks), np.array([side_margin, 0.3]) * usual_height(marks)
    left, top = np.maximum(np.subtract([whole.left, whole.top], margins), 0)
    right, bottom = np.minimum(np.add([whole.right, whole.bottom], margins), page.size)
    return Row(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))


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
    """From the top. A line may slope, so each row goes on from the end that is most level."""
    lines: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: row.corners[:, 0].mean()):
        start, ends = row.corners[[0, 3], 1].mean(), [line[-1] for line in lines]
        steps = [
            abs(start - end.corners[1:3, 1].mean()) / max(row.height, end.height) for end in ends
        ]
        if min(steps, default=1) < 0.4:
            lines[int(np.argmin(steps))].append(row)
        else:
            lines.append([row])
    return sorted(lines, key=lambda line: line[0].corners[:, 1].mean())
