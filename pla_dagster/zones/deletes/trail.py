"""The table `deletes.<name>`: one entry for each delete, and the way it has come. No engine is needed here."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from pla_dagster.contract.scalars import parse_duration
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.lake import delta
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import Step
from pla_dagster.wording import shortened
from pla_dagster.zones.batches import Stored

TRAIL = "deletes"
WAITING = ("detected", "held")
"""`held` is for more at once than `max_share` allows. It stops Silver, and no grace period ends it."""
IN_FORCE = ("approved", "removed", "hard-deleted")
STATUSES = (*WAITING, *IN_FORCE, "rejected", "withdrawn")
"""A delete is withdrawn if the source has the key again before Silver has removed it."""


class Summary(Stored):
    """Recorded with each write, so that a run knows without opening the trail whether it has work."""

    counts: Mapping[str, int] = Field(default_factory=dict)
    last_id: int = 0
    waiting_since: datetime | None = None
    restorations: int = 0
    """How often a delete that had been carried out was rejected."""

    def of(self, statuses: Sequence[str]) -> int:
        return sum(self.counts.get(status, 0) for status in statuses)


def summary(record: Record) -> Summary:
    written = record.written(TRAIL)
    return Summary(**written.detail) if written else Summary()


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def moment(value: datetime) -> str:
    return f"CAST({_text(value.isoformat())} AS timestamp)"


def has_status(statuses: Sequence[str]) -> str:
    return f"_status IN ({', '.join(map(_text, statuses))})"


def ask(step: Step, sql: str) -> list[dict[str, Any]]:
    """Of the trail as this step has left it, called `t`."""
    return list(delta.query(delta.open_table(step.location(TRAIL)), sql).to_pylist())


def stage(step: Step, *, basis: str | None = None, restored: bool = False) -> Summary:
    groups = ask(step, "SELECT _status, count(*) n, max(_id) id, min(_detected_at) since FROM t GROUP BY _status")
    before, written = summary(step.record), step.record.written(TRAIL)
    now = Summary(
        counts={group["_status"]: group["n"] for group in groups},
        last_id=max([before.last_id, *(group["id"] for group in groups)]),
        waiting_since=next((group["since"] for group in groups if group["_status"] == "detected"), None),
        restorations=before.restorations + restored,
    )
    basis = basis or (written.data_hash if written else None)
    step.stage(TRAIL, "change", data_hash=basis, detail=now.model_dump(mode="json"))
    return now


def move(step: Step, predicate: str, status: str, stamp: str | None, by: str | None = None) -> int:
    """`stamp` is the column that says when. The change counts once the trail is staged and committed."""
    values: Mapping[str, str] = {
        "_status": _text(status),
        **({stamp: moment(datetime.now(UTC))} if stamp else {}),
        **({"_decided_by": _text(by)} if by else {}),
    }
    return step.update(TRAIL, values, predicate)


def overdue_since(record: Record, table: Table) -> datetime | None:
    """If the contract now approves any waiting delete: it does so for those detected up to this time."""
    since = summary(record).waiting_since
    if since is None or table.deletes is None or table.deletes.approval == "operator":
        return None
    limit = datetime.now(UTC) - parse_duration(table.deletes.grace_period or "0s")
    return limit if since <= limit else None


def approve_overdue(step: Step, table: Table) -> None:
    if limit := overdue_since(step.record, table):
        by = "grace period" if table.deletes and table.deletes.grace_period else "contract"
        move(step, f"_status = 'detected' AND _detected_at <= {moment(limit)}", "approved", "_decided_at", by)
        stage(step)
        step.commit()


def decide(step: Step, ids: Sequence[int], status: str, by: str) -> int:
    """With no ids, all that wait. A delete that is named can be rejected even after it was carried out."""
    allowed = (*WAITING, *IN_FORCE) if ids and status == "rejected" else (*WAITING, "rejected") if ids else WAITING
    named = f"_id IN ({', '.join(map(str, ids))})" if ids else "true"
    exists = step.record.current(TRAIL) is not None
    found = (
        {row["_id"]: row["_status"] for row in ask(step, f"SELECT _id, _status FROM t WHERE {named}")}
        if ids and exists
        else {}
    )
    if wrong := [f"{n} ({found.get(n, 'unknown')})" for n in ids if found.get(n) not in allowed]:
        raise InvalidError(f"nothing was changed, because these deletes cannot be {status}: {shortened(wrong)}")
    if not ids and not summary(step.record).of(WAITING):
        return 0
    count = move(step, f"{named} AND {has_status(allowed)}", status, "_decided_at", by)
    stage(step, restored=bool({"removed", "hard-deleted"} & set(found.values())))
    step.commit()
    return count
