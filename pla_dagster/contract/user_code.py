"""Reads the Python that a contract names as `module:function`. None of it is run here."""

import ast
import hashlib
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pla_dagster.contract.names import did_you_mean

_THIS_PACKAGE = __name__.partition(".")[0]
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Module:
    file: Path
    text: bytes

    @property
    def is_package(self) -> bool:
        return self.file.name == "__init__.py"


@dataclass(frozen=True)
class Code:
    """A function's module, and those beside it that it imports, as they were at one moment."""

    folder: Path
    """Where the names start: the project, or the folder that holds an installed package."""
    modules: Mapping[str, Module]
    is_installed: bool = False

    def shown(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


@dataclass(frozen=True)
class Outline:
    digest: str
    imports: tuple[tuple[int, str], ...] = ()
    """How many leading dots each has, and a name that may be a module's."""
    names: frozenset[str] = frozenset()
    """What the module defines."""
    coroutines: frozenset[str] = frozenset()
    literals: frozenset[str] = frozenset()
    error_line: int | None = None


def _canonical(node: object) -> object:
    """Not `ast.dump`, which differs between versions of Python: an upgrade would rebuild every table."""
    if isinstance(node, list):
        return [_canonical(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["JoinedStr", _canonical([each for each in node.values if getattr(each, "value", None) != ""])]
    if isinstance(node, ast.AST):
        fields = [(name, _canonical(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return [type(node).__name__, sorted(fields)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _defined(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _SCOPES):
            yield child.name
        elif isinstance(child, ast.alias):
            yield child.asname or child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        else:
            yield from _defined(child)


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)


@lru_cache(maxsize=2048)
def outline(text: bytes) -> Outline:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        return Outline(
            digest=hashlib.sha256(ascii(_canonical(tree)).encode()).hexdigest(),
            imports=tuple(_imports(tree)),
            names=frozenset(_defined(tree)),
            coroutines=frozenset(node.name for node in tree.body if isinstance(node, ast.AsyncFunctionDef)),
            literals=frozenset(value for value in constants if isinstance(value, str)),
        )
    except (SyntaxError, ValueError, RecursionError) as error:
        return Outline(hashlib.sha256(text).hexdigest(), error_line=getattr(error, "lineno", None) or 1)


def _module(folder: Path, name: str) -> Module | None:
    path = folder.joinpath(*name.split("."))
    for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
        with suppress(OSError):
            return Module(file, file.read_bytes())
    return None


def _gather(folder: Path, first: str, only_in: str | None = None) -> dict[str, Module]:
    modules: dict[str, Module] = {}
    waiting, tried = [first], set[str]()
    while waiting:
        parts = waiting.pop().split(".")
        # A project can be a checkout of this package, whose releases are no change to a user's code.
        if parts[0] == _THIS_PACKAGE or only_in not in (None, parts[0]):
            continue
        for name in {".".join(parts[: n + 1]) for n in range(len(parts))} - tried:
            tried.add(name)
            if module := _module(folder, name):
                modules[name] = module
                package = name.split(".") if module.is_package else name.split(".")[:-1]
                for dots, imported in outline(module.text).imports:
                    if dots <= len(package):
                        waiting.append(".".join([*(package[: len(package) - dots + 1] if dots else ()), imported]))
    return modules


def _installed_in(package: str) -> list[Path]:
    """Asks the finders themselves: `importlib.util.find_spec` answers from what happens to be imported."""
    for finder in sys.meta_path:
        if spec := finder.find_spec(package, None):
            places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
            return [Path(place).parent for place in places]
    return []


def read_code(project: Path, name: str) -> Code:
    """The project is looked in first. Without `modules` if the function's own is nowhere."""
    module, project = name.partition(":")[0], Path(os.path.abspath(project))  # noqa: PTH100 (links stay as they are)
    if module in (modules := _gather(project, module)):
        return Code(project, modules)
    package = module.partition(".")[0]
    for folder in _installed_in(package):
        if module in (modules := _gather(folder, module, only_in=package)):
            return Code(folder, modules, is_installed=True)
    return Code(project, {})


def code_digest(project: Path, name: str) -> str:
    """Blind to comments, docstrings and formatting. It never fails: `function_problem` says what is wrong."""
    modules = sorted((key, outline(module.text).digest) for key, module in read_code(project, name).modules.items())
    return hashlib.sha256(ascii([name, modules]).encode()).hexdigest()[:16]


def problem_in(code: Code, name: str) -> str | None:
    module, _, function = name.partition(":")
    if module not in code.modules:
        return f"no module '{module}': the project has no {module.replace('.', '/')}.py, and none is installed"
    for each in code.modules.values():
        if line := outline(each.text).error_line:
            return f"{code.shown(each.file)}:{line} is not valid Python"
    found, file = outline(code.modules[module].text), code.shown(code.modules[module].file)
    if function in found.coroutines:
        return f"'{function}' in {file} is async; name a plain function that calls asyncio.run()"
    if not found.names & {function, "*", "__getattr__"}:
        return f"{file} has no function '{function}'{did_you_mean(function, sorted(found.names))}"
    return None


def function_problem(project: Path, name: str) -> str | None:
    """Why the function cannot be called, as far as its text shows."""
    return problem_in(read_code(project, name), name)
