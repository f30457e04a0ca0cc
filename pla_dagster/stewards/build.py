"""Puts the site together: the shipped pages, and the data as scripts, since a page on file:// cannot fetch JSON."""

import json
from datetime import UTC, date, datetime
from pathlib import Path

from pla_dagster.contract.project import Project
from pla_dagster.stewards.content import gather
from pla_dagster.stewards.folder import write_files

INDEX = "index.html"


def _compact(value: object) -> object:
    """Without the keys that are null, false or empty text, which most of a column's are."""
    if isinstance(value, dict):
        return {key: _compact(each) for key, each in value.items() if not (each is None or each is False or each == "")}
    if isinstance(value, list | tuple):
        return [_compact(each) for each in value]
    return value.isoformat() if isinstance(value, date) else value


def _delivery(name: str, value: object) -> str:
    """ASCII with no markup, whatever the text holds and however the file is served."""
    data = json.dumps([name, _compact(value)], separators=(",", ":")).replace("<", "\\u003c")
    quoted = data.replace("\\", "\\\\").replace("'", "\\'")
    # A browser parses JSON several times faster than the same text as a script.
    return f"delivered.set(...JSON.parse('{quoted}'));\n"


def build_site(project: Project, folder: Path) -> Path:
    """Returns the page to open."""
    content, shipped = gather(project, datetime.now(UTC)), Path(__file__).with_name("site")
    files = {f"data/quality-{name}.js": _delivery(f"quality-{name}", each) for name, each in content.quality.items()}
    files["data/catalog.js"] = _delivery("catalog", content.catalog)
    for file in [*shipped.glob("assets/*.css"), *shipped.glob("assets/*.js"), shipped / INDEX]:
        files[file.relative_to(shipped).as_posix()] = file.read_text(encoding="utf-8")
    write_files(folder, files)
    return folder / INDEX
