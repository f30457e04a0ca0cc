"""Imports a project's modules under a package of their own, whose name stands for the project and for their text.

So two projects in one process, or a module before and after an edit, never meet, and a project's `calendar.py` hides
nothing from the libraries. No bytecode is kept: Python takes it for fresh after an edit within the same second.
"""

import builtins
import hashlib
import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pla_dagster.contract.user_code import Code

_PREFIX = "_pla_project_"


class _Importer(MetaPathFinder, Loader):
    def __init__(self, package: str, code: Code) -> None:
        self._package, self._code = package, code
        self._tops = {name.partition(".")[0] for name in code.modules}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package:
            return None
        if module := self._code.modules.get(name):
            spec = ModuleSpec(fullname, self, origin=str(module.file), is_package=module.is_package)
            spec.has_location = True
            return spec
        is_folder = not name or any(other.startswith(f"{name}.") for other in self._code.modules)
        return ModuleSpec(fullname, self, is_package=True) if is_folder else None

    def exec_module(self, module: ModuleType) -> None:
        if source := self._code.modules.get(module.__name__.partition(".")[2]):
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(source.text, source.file, "exec", dont_inherit=True), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,  # noqa: A002 (the names are Python's)
        locals: Mapping[str, Any] | None = None,  # noqa: A002
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._tops:
            return __import__(name, globals, locals, fromlist or (), level)
        module = __import__(f"{self._package}.{name}", globals, locals, fromlist or ())
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


def plain_name(text: str) -> str:
    """Of a module, as its author knows it."""
    return text.partition(".")[2] if text.startswith(_PREFIX) else text


def package_of(code: Code) -> str:
    texts = sorted((key, module.text) for key, module in code.modules.items())
    return _PREFIX + hashlib.sha256(ascii([str(code.folder), texts]).encode()).hexdigest()[:16]


def import_module(code: Code, name: str) -> ModuleType:
    if code.is_installed:
        return importlib.import_module(name)
    package = package_of(code)
    if package not in sys.modules:
        from pyspark import cloudpickle

        sys.meta_path.insert(0, _Importer(package, code))
        # An engine's workers cannot import the package, so what is sent to them must carry its code.
        cloudpickle.register_pickle_by_value(importlib.import_module(package))  # type: ignore[no-untyped-call]
    return importlib.import_module(f"{package}.{name}")
