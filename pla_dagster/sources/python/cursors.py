"""The cursor among a function's cells, which are text."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from zoneinfo import ZoneInfo

from pla_dagster.sources.tables.protocol import CursorKind, CursorValue, Window


@dataclass(frozen=True)
class DeclaredCursor:
    header: str
    kind: CursorKind
    timezone: str

    def _instants(self, moment: datetime) -> tuple[datetime, datetime]:
        first, last = sorted(moment.replace(tzinfo=ZoneInfo(self.timezone), fold=n).astimezone(UTC) for n in (0, 1))
        # When clocks go back, the next rows are stamped earlier than this one.
        return first - (last - first), last

    def read(self, cell: bytes | None) -> tuple[CursorValue, CursorValue] | None:
        """From where a load may go on after this row, and the latest that it can mean. None if it has no cursor."""
        text = (cell or b"").decode().strip()
        try:
            if self.kind == "number":
                number = Decimal(text)
                return (number, number) if number.is_finite() and abs(number.adjusted()) < 100 else None
            moment = datetime.fromisoformat(text)
            if self.kind == "date":
                return moment.date(), moment.date()
            return (moment.astimezone(UTC),) * 2 if moment.tzinfo else self._instants(moment)
        except (ValueError, InvalidOperation, OverflowError):
            return None

    def passed(self, value: CursorValue | None) -> datetime | date | Decimal | int | None:
        """As the function gets it."""
        if isinstance(value, Decimal):
            return int(value) if value == value.to_integral_value() else value
        if isinstance(value, datetime) and value - datetime.min.replace(tzinfo=UTC) > timedelta(days=1):
            return value.astimezone(ZoneInfo(self.timezone))
        return value


def is_inside(value: CursorValue, window: Window) -> bool:
    return (window.low is None or value >= window.low) and (window.high is None or value <= window.high)  # type: ignore[operator]
