"""What validation finds, and where."""

from dataclasses import dataclass
from typing import Literal

KeyPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str
    severity: Severity = "error"
    stops: bool = True
    """False for an error that `pla validate` refuses but that leaves no doubt what a run must do."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


@dataclass(frozen=True)
class Finding:
    """A problem that knows its key but not yet its file and line."""

    at: KeyPath
    message: str
    severity: Severity = "error"
    stops: bool = True
