"""Loads the function that a contract names, and keeps its exceptions from leaving as they are."""

import decimal
import inspect
import sys
from asyncio import CancelledError
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TypeVar

from pla_dagster.contract.user_code import problem_in, read_code
from pla_dagster.errors import InvalidError, PlaError
from pla_dagster.functions.failures import place, worded
from pla_dagster.functions.importing import import_module, package_of

T = TypeVar("T")
Explain = Callable[[Exception], PlaError | None]
"""Words an exception that the caller knows better, such as an engine's, without any value. None for the others."""
_DECIMAL_CONTEXTS: dict[str, decimal.Context] = {}
"""By package. Each lasts as long as its modules, which may have set it when they were imported."""


@contextmanager
def _own_decimals(package: str) -> Iterator[None]:
    """The precision that a user's code sets must round its own numbers, and none of ours."""
    ours = decimal.getcontext()
    decimal.setcontext(_DECIMAL_CONTEXTS.get(package) or decimal.Context())
    try:
        yield
    finally:
        _DECIMAL_CONTEXTS[package] = decimal.getcontext()
        decimal.setcontext(ours)


class UserFunction:
    def __init__(self, project: Path, name: str, explain: Explain | None) -> None:
        self.name, self._code, self._explain = name, read_code(project, name), explain
        if problem := problem_in(self._code, name):
            raise InvalidError(f"{name}: {problem}")
        self._package = package_of(self._code)
        module, _, function = name.partition(":")
        self.unguarded: Callable[..., Any] = self.guarded(lambda: getattr(import_module(self._code, module), function))
        if not callable(self.unguarded):
            raise InvalidError(f"{name} is not a function")

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self.guarded(lambda: self.unguarded(*arguments, **named))

    def check_call(self, positional: Sequence[str] = (), named: Collection[str] = ()) -> None:
        """Python's own TypeError would be withheld, like any message that the code does not spell."""
        with suppress(ValueError):  # Not every callable tells its signature.
            try:
                inspect.signature(self.unguarded).bind(*positional, **dict.fromkeys(named))
            except TypeError as error:
                arguments = ", ".join([*positional, *(f"{key}=…" for key in named)])
                raise InvalidError(f"{self.name}({arguments}) does not fit the function: {error}") from None

    def guarded(self, action: Callable[[], T]) -> T:
        """Also for what runs the user's code later, such as the next step of its generator."""
        try:
            # Standard output is for a command's results.
            with redirect_stdout(sys.stderr), _own_decimals(self._package):
                return action()
        except (Exception, SystemExit, CancelledError) as error:  # noqa: BLE001
            if self._explain and isinstance(error, Exception) and (known := self._explain(error)):
                failure = type(known)(f"{self.name}{place(self._code, error)}: {known}")
            else:
                failure = worded(self.name, self._code, error)
        # Outside the `except` block, so that the user's exception is not even this one's context.
        raise failure


def load_function(project: Path, name: str, explain: Explain | None = None) -> UserFunction:
    """Runs the module. Whatever that or a call raises becomes a PlaError that names the function, file and line."""
    return UserFunction(project, name, explain)
