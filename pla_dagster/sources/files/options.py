"""What a contract says about how its files are read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    format: str
    """csv, json, jsonl, parquet or xlsx."""
    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True
    columns: tuple[str, ...] = ()
    """The names of the columns of a file without a header."""
    skip_rows: int | None = None
    """Physical lines, or rows of a sheet, above the table. Blank ones count."""
    sheet: str | None = None
    expected: tuple[str, ...] = ()
    """The source names that the contract declares: the strongest evidence that detection has."""
