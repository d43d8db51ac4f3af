"""Tell close rows of marks apart, even if they climb: each mark has one neighbour on each side."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.marks import Mark, tall_among, usual_height

STEP, REACH = 0.6, 4  # from a mark to the next, downwards and along, in heights of the writing
TWO_HIGH = 1.7, 2.5
MOST_COMPARED = 1000  # marks, each with each
STACKED = 0.15  # of the marks of several rows, at least, stand over another


def centres_of(marks: list[Mark]) -> Array:
    """[2, marks]: x and y."""
    x, y = [(m.left + m.right) / 2 for m in marks], [(m.top + m.bottom) / 2 for m in marks]
    return np.array([x, y])


def offsets(marks: list[Mark]) -> Array:
    """[2, marks, marks]: how far along and down each is from each, in heights of the writing."""
    centres = centres_of(marks) / usual_height(marks)
    return np.asarray(centres[:, None, :] - centres[:, :, None])


def are_several_rows(marks: list[Mark]) -> bool:
    if len(tall := tall_among(marks)[:MOST_COMPARED]) < 2:
        return False
    along, down = offsets(tall)
    stacked = ((abs(along) < 1) & (down > 1)).any(axis=1).sum()
    return bool(stacked >= max(2, STACKED * len(tall)))


def links(along: Array, down: Array) -> dict[int, int]:
    """Each mark's next one. The shortest and most level links are made first."""
    pairs = np.argwhere((along > 0) & (along < REACH) & (abs(down) < STEP))
    costs = (along + 2 * abs(down))[tuple(pairs.T)]
    following: dict[int, int] = {}
    followers = set()
    for first, second in pairs[costs.argsort()].tolist():
        if first not in following and second not in followers:
            following[first] = second
            followers.add(second)
    return following


def cut_apart(mark: Mark, height: float) -> list[Mark]:
    """Two digits that touch, one above the other, are one mark of twice the height."""
    if not TWO_HIGH[0] < mark.height / height < TWO_HIGH[1]:
        return [mark]
    is_upper = mark.points[:, 0] < (mark.top + mark.bottom) / 2
    return [Mark(mark.points[half], mark.mass * half.mean()) for half in (is_upper, ~is_upper)]


def chains_of(marks: list[Mark]) -> list[list[Mark]]:
    """The marks of each row. A flag or a dot goes with the nearest tall mark."""
    height = usual_height(marks)
    marks = [piece for mark in marks for piece in cut_apart(mark, height)]
    tall = tall_among(marks)
    along, down = offsets(tall)
    slope = np.median([down[pair] / along[pair] for pair in links(along, down).items()] or 0)
    following = links(along, down - slope * along)
    chains: dict[Mark, list[Mark]] = {}  # by each of its marks
    for place in np.argsort(centres_of(tall)[0]).tolist():
        chain = chains.setdefault(tall[place], [])
        chain.append(tall[place])
        if place in following:
            chains[tall[following[place]]] = chain
    for mark in marks:
        if mark not in chains:
            chains[min(tall, key=mark.gap_to)].append(mark)
    return list({id(chain): chain for chain in chains.values()}.values())
