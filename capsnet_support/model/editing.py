"""A flag is an edit: it sets a constant or replaces a function, in a private copy of the script."""

from types import FunctionType
from typing import Any

from capsnet_support.errors import CapsNetError


class Copy:
    """The script's names, as attributes. Its functions see what is set here, and no others do."""

    def __init__(self, script_names: dict[str, Any]) -> None:
        names = dict(script_names)
        for name, value in script_names.items():
            if isinstance(value, FunctionType) and value.__globals__ is script_names:
                names[name] = FunctionType(
                    value.__code__, names, name, value.__defaults__, value.__closure__
                )
                names[name].__kwdefaults__ = value.__kwdefaults__
        vars(self)["_names"] = names

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as a notebook asks, to learn how to display this
            raise AttributeError(name)
        if name not in self._names:
            raise CapsNetError(f"the script no longer defines {name}, which this command needs")
        return self._names[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "print":
            getattr(self, name)  # or the edit would do nothing, in silence
        self._names[name] = value


class Overlay:
    """A module, such as `tf`, with some of its names replaced."""

    def __init__(self, module: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
