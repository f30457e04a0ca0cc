"""Which rows of a table an incremental load reads, and where the next one goes on from."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation, localcontext
from zoneinfo import ZoneInfo

from pla_dagster.contract.change_checks import lookback_error
from pla_dagster.contract.scalars import parse_duration
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.sources.tables.protocol import CursorKind, CursorValue, TableReader, Window
from pla_dagster.zones.batches import Batch, Cursor
from pla_dagster.zones.protocol import LoadOptions

_EXAMPLES = {"number": "1000", "date": "2026-01-31"}


def _parse(text: str, kind: CursorKind) -> CursorValue:
    if kind == "number":
        return Decimal(text)
    return date.fromisoformat(text) if kind == "date" else datetime.fromisoformat(text)


def shown_cursor(table: Table, batch: Batch) -> str | None:
    """A cursor is a row's value, so it is as sensitive as its field."""
    if batch.cursor is None or table.cursor is None:
        return None
    return "(confidential)" if table.field_named(table.cursor).classification == "confidential" else batch.cursor.value


class CursorColumn:
    def __init__(self, table: Table, reader: TableReader, header: str) -> None:
        assert table.filter is not None
        kind = reader.cursor_kind(header)
        if kind is None:
            raise InvalidError(
                f"{table.file}: '{header}' is no timestamp, date or exact number in {reader.name}, so it is no cursor"
            )
        if error := lookback_error(table.filter.lookback, is_number=kind == "number"):
            raise InvalidError(f"{table.file}: {error}")
        self.header, self.kind, self._reader = header, kind, reader
        self._lookback, self._zone = table.filter.lookback, ZoneInfo(table.spelling.timezone)

    def accepts(self, stored: Cursor) -> bool:
        return (stored.header, stored.kind) == (self.header, self.kind)

    def _back(self, value: CursorValue) -> CursorValue | None:
        if isinstance(value, Decimal):
            with localcontext(prec=1000):
                return value - int(self._lookback or 0)
        span = parse_duration(self._lookback or "0s")
        try:
            if not isinstance(value, datetime):
                return value - timedelta(days=math.ceil(span / timedelta(days=1)))
            if value.tzinfo:
                return value - span
            # When clocks go back, the next rows are stamped earlier than the cursor; when they go on, time is skipped.
            first, second = (value.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            elapsed = (first - span).astimezone(self._zone).replace(tzinfo=None)
            return min(value - span, elapsed) - abs(second - first)
        except OverflowError:
            return None

    def window(self, stored: Cursor | None) -> Window | None:
        """The cursor's own value is read again, since more rows may share it, and so are the rows without one."""
        low = self._back(_parse(stored.value, self.kind)) if stored else None
        return None if low is None else Window(self.header, low, nulls=True)

    def _now(self) -> CursorValue | None:
        now = datetime.now(self._zone)
        return {"instant": now.astimezone(UTC), "wall clock": now.replace(tzinfo=None), "date": now.date()}.get(
            self.kind
        )

    def advance(self, stored: Cursor | None) -> Cursor | None:
        """Never back, and never into the future: one row dated 2099 would hide all others until then."""
        low = _parse(stored.value, self.kind) if stored else None
        value = self._reader.greatest(Window(self.header, low, self._now()))
        if value is None:
            return stored
        written = f"{value:f}" if isinstance(value, Decimal) else value.isoformat()
        return Cursor(header=self.header, kind=self.kind, value=written)

    def _bound(self, text: str | None, option: str, time_of_day: time) -> CursorValue | None:
        if text is None:
            return None
        try:
            value = _parse(text, self.kind)
            if isinstance(value, Decimal) and not (value.is_finite() and abs(value.adjusted()) < 100):
                raise InvalidOperation
            if not isinstance(value, datetime):
                return value
            if len(text) <= len("2026-01-31"):
                value = datetime.combine(value, time_of_day)
            if self.kind == "instant":
                return (value if value.tzinfo else value.replace(tzinfo=self._zone)).astimezone(UTC)
            return value.astimezone(self._zone).replace(tzinfo=None) if value.tzinfo else value
        except (ValueError, InvalidOperation, OverflowError):
            example = _EXAMPLES.get(self.kind, "2026-01-31 or 2026-01-31T08:00:00Z")
            raise InvalidError(f"`{option}` is not a value of the cursor '{self.header}', like {example}") from None

    def backfill(self, options: LoadOptions) -> Window:
        low, high = self._bound(options.start, "from", time.min), self._bound(options.end, "to", time.max)
        if low is not None and high is not None and low > high:  # type: ignore[operator]
            raise InvalidError("`from` is after `to`, so the backfill would read nothing")
        return Window(self.header, low, high)
