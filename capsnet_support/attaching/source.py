"""What the script's source tells: its tensors' names, and which functions have been edited."""

import ast
import contextlib
import hashlib
import importlib.util
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import KEPT
from capsnet_support.tf1 import Tensors, tf

# The functions in whose place the project may use its own, as they are published. If you change
# one here and in the project, tests/test_alone.py gives its new digest.
PUBLISHED = {
    "conv2d": "2eaf56f79abf",
    "dense": "573e29593413",
    "squash": "38c497b4eaff",
    "predict_capsules": "1c160a1deadf",
    "routing": "76f43e72294e",
    "route": "02fe20955f5f",
    "routing_round": "d7110aed4185",
    "load_mnist": "2092a93c5876",
    "batches": "8ab8542cefc8",
    "score": "1a3eacfb605b",
    "open_run": "7b5dc916f2e0",
    "read_record": "9c15e73fc91b",
    "save_best": "8ffbe56d0fa3",
    "restore_or_init": "8a8d09e2ad92",
    "evaluate": "ba0705de528d",
}
MADE_BY_PARTS = ("made by parts",)  # a collection
LISTED_LAST = {"caps2_output": 1, "learning_rate": 2, "is_training": 3}  # the article lacks these
OF_ROUTINGS = ("couplings", "caps2_pose", "caps2_activation")  # listed if a routing names them


def digest_of(function: ast.FunctionDef) -> str:
    """Of its code alone, without its comments, its docstring or its layout."""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    code = [ast.unparse(each) for each in (*function.decorator_list, function.args, *body)]
    unquoted = re.sub("['\"]", "", "\n".join(code))  # each Python quotes an f-string its own way
    return hashlib.sha256(unquoted.encode()).hexdigest()[:12]


def pattern_of(name: ast.expr) -> str:
    """A field of an f-string, such as a round's number, may be anything."""
    pieces = name.values if isinstance(name, ast.JoinedStr) else [name]
    texts = [piece.value if isinstance(piece, ast.Constant) else None for piece in pieces]
    if not any(isinstance(text, str) for text in texts):
        return ""
    return "".join(re.escape(text) if isinstance(text, str) else r"\w*" for text in texts)


class ScriptSource:
    """It holds every string that is passed as `name=`, with the statement that passes it."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.path = Path(names["__file__"])
        self.content = self.path.read_bytes()
        text = importlib.util.decode_source(self.content)
        self.names, self.lines, self.tree = names, text.splitlines(), ast.parse(text)
        self.functions = {f.name: f for f in self.tree.body if isinstance(f, ast.FunctionDef)}
        self.digests = {name: digest_of(each) for name, each in self.functions.items()}
        self.statements: dict[str, ast.stmt] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
                for each in ast.walk(node):
                    if isinstance(each, ast.keyword) and each.arg == "name":
                        self.statements.setdefault(pattern_of(each.value), node)
        self.any_name = re.compile("|".join(self.statements))

    def edited(self, *functions: str) -> list[str]:
        """Those that are changed or gone in the source, or that a program has replaced."""

        def is_published(name: str) -> bool:
            function: Any = self.names.get(name)
            return (
                self.digests.get(name) == PUBLISHED[name]
                and getattr(function, "__globals__", None) is self.names
                and function.__code__.co_firstlineno == self.functions[name].lineno
            )

        return [name for name in functions if not is_published(name)]

    def __contains__(self, name: str) -> bool:
        return self.any_name.fullmatch(name) is not None


@contextlib.contextmanager
def in_a_part() -> Iterator[None]:
    """The ops that are built meanwhile replace the script's, and yield their names to its own."""
    graph = tf.get_default_graph()
    earlier = len(graph.get_operations())
    yield
    graph.get_collection_ref(MADE_BY_PARTS).extend(graph.get_operations()[earlier:])


class MissingTensor(CapsNetError, KeyError):
    __str__ = Exception.__str__  # a KeyError's has quotes


class Built(Tensors):
    """A graph's named tensors, in order."""

    net: SimpleNamespace  # what the script's `build_network` returned
    add_optimiser: Callable[[], tf.Operation] | None = None  # where it waits to be asked for

    def __missing__(self, name: str) -> tf.Operation:
        if name == "training_op" and self.add_optimiser:
            return self.setdefault(name, self.add_optimiser())
        raise MissingTensor(f"the script no longer names a tensor {name}, which is needed here")


class NamedTensors:
    """Call this for the tensors that were built since it was made, if they are named or kept."""

    def __init__(self, script_names: ScriptSource) -> None:
        self.graph, self.script_names = tf.get_default_graph(), script_names
        self.earlier_ops = len(self.graph.get_operations())
        self.earlier_kept = len(tf.get_collection(KEPT))
        self.scope = f"{self.graph.get_name_scope()}/"

    def name_of(self, op: tf.Operation) -> str:
        return str(op.name.removeprefix(self.scope))

    def named_by_script(self, ops: list[tf.Operation]) -> dict[str, tf.Operation]:
        in_graph = {self.name_of(op) for op in self.graph.get_operations()}
        taken = {name.split("/")[0].lower() for name in in_graph}
        # A call such as tf.nn.dropout builds several ops under its name, and the result is last.
        results = {}
        for op in ops:
            name, _, inner = self.name_of(op).partition("/")
            if not inner or name not in in_graph:
                results[name] = op
        found = {}
        for name, op in results.items():
            # TensorFlow numbers a name that is taken, in any case: after a part's w, W is W_1.
            asked = re.sub(r"_\d+$", "", name)
            if asked in self.script_names and asked.lower() in taken:
                found[name if asked in results else asked] = op
            elif name in self.script_names:
                found[name] = op
        return found

    def __call__(self) -> Tensors:
        ops = self.graph.get_operations()[self.earlier_ops :]
        by_parts = set(self.graph.get_collection(MADE_BY_PARTS))
        found = {self.name_of(op): op for op in ops if op in by_parts}
        found = {k: op for k, op in found.items() if k in self.script_names or k in OF_ROUTINGS}
        found |= self.named_by_script([op for op in ops if op not in by_parts])
        kept = {each.op: each for each in tf.get_collection(KEPT)[self.earlier_kept :]}
        for op in kept.keys() - found.values():
            if found.setdefault(name := self.name_of(op), op) is not op:
                raise CapsNetError(f"two tensors are named {name}; rename yours")
        places = {op: place for place, op in enumerate(ops)}
        names = sorted(found, key=lambda name: places.get(found[name], -1))
        names.sort(key=lambda name: LISTED_LAST.get(name, 0))
        values = {op: op.outputs[0] if op.outputs else op for op in found.values()}
        values |= {each.op: each for each in tf.global_variables()} | kept
        return {name: values[found[name]] for name in names}
