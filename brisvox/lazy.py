"""Exports that are imported on first use, so that a process pays only for the rooms it enters."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def exports(package: str, names_by_module: Mapping[str, str]) -> Callable[[str], object]:
    """A module-level ``__getattr__`` for ``package``. Keys are relative modules, values space-separated names."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(homes[name], package), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
