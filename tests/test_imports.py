"""Imports run one way, between files and between folders."""

import ast
import graphlib

import pytest
from helpers import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("capsnet.py", "capsnet_*/**/*.py")
    for path in ROOT.glob(pattern)
}


def imported_by(module):
    """Inside its functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name in FILES)
        elif isinstance(node, ast.ImportFrom) and node.module in FILES:
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in FILES else node.module for name in names)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_there_is_no_circle(depth):
    def group(module):
        return tuple(module.split(".")[:depth])

    needs = {group(module): set() for module in FILES}
    for module in FILES:
        needs[group(module)] |= {group(each) for each in imported_by(module)} - {group(module)}
    order = list(graphlib.TopologicalSorter(needs).static_order())  # which raises on a circle
    if depth == 1:
        assert order == [("capsnet_support",), ("capsnet",), ("capsnet_tools",)]
