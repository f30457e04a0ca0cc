"""Copper's verdicts as the commit record keeps them, and the work that they leave."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from pla_dagster.contract.table import Table
from pla_dagster.lake.ledger import VERDICT
from pla_dagster.lake.record import Record
from pla_dagster.zones.batches import Batch, LandedPiece, PieceId, Stored, live_batches, live_pieces, load_batches
from pla_dagster.zones.protection import HashKey
from pla_dagster.zones.protocol import Accounting, CheckResult

UNLISTED = "unlisted"
"""The table of the places in Bronze whose value was not in its list when it was judged."""
DecisionKind = Literal["publish", "discard", "replay"]


@dataclass(frozen=True)
class Decision:
    kind: DecisionKind
    by: str
    reason: str | None


class LedgerRow(Stored):
    run_seq: int
    contract_name: str
    contract_version: str | None
    table_name: str
    status: Literal["PASSED", "FAILED"]
    enforced_at: datetime
    row_count: int
    violation_count: int
    published_count: int
    superseded_count: int
    deleted_count: int
    withheld_count: int
    first_batch: int
    last_batch: int
    bronze_version: int | None
    copper_version: int | None
    quarantine_version: int | None
    data_hash: str
    list_versions: str | None = None
    decision: DecisionKind | None = None
    decided_by: str | None = None
    decision_reason: str | None = None

    @property
    def accounting(self) -> Accounting:
        return Accounting(
            read=self.row_count,
            published=self.published_count,
            quarantined=self.violation_count,
            superseded=self.superseded_count,
            deleted=self.deleted_count,
            withheld=self.withheld_count,
        )


class Group(Stored):
    """Batches that passed together. A rebuild holds each group to the tolerance on its own, as its run did."""

    last_batch: int
    rejected: int


class Volumes(Stored):
    """What the rules over many rows saw, by scope, and which rules those were."""

    rows: dict[str, int] = Field(default_factory=dict)
    previous: dict[str, int] = Field(default_factory=dict)
    rules: tuple[str, ...] = ()


class Verdict(Stored):
    ledger: LedgerRow
    rebuild: bool
    """Whether it judged all of Bronze's live rows, and not only the pending batches."""
    key_fingerprint: str | None
    checks: tuple[CheckResult, ...]
    groups: tuple[Group, ...]
    settled: dict[str, str]
    inherited: dict[str, dict[str, str]]
    lookups: tuple[str, ...] = ()
    """The checks against a list whose misses are in the table `unlisted`."""
    volumes: Volumes = Volumes()

    @property
    def passed(self) -> bool:
        return self.ledger.status == "PASSED"


@dataclass(frozen=True)
class History:
    batches: Sequence[Batch]
    verdicts: Sequence[Verdict]
    has_tables: bool

    @classmethod
    def of(cls, record: Record) -> "History":
        verdicts = [commit.read(Verdict.model_validate) for commit in record.of(VERDICT)]
        needed = ("copper", "quarantine", *[UNLISTED] * bool(record.of(UNLISTED)))
        return cls(load_batches(record), verdicts, all(record.current(target) for target in needed))

    def through(self, last_batch: int) -> "History":
        """As if no later batch had come."""
        return replace(self, batches=self.batches[:last_batch])

    @property
    def standing(self) -> Verdict | None:
        """The last verdict, unless its batches have been discarded."""
        last = self.verdicts[-1] if self.verdicts else None
        return self.published if last and last.ledger.decision == "discard" else last

    @property
    def passed(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.passed]

    @property
    def published(self) -> Verdict | None:
        return next((verdict for verdict in reversed(self.verdicts) if verdict.passed), None)

    @property
    def published_through(self) -> int:
        return published.ledger.last_batch if (published := self.published) else 0

    @property
    def published_pieces(self) -> dict[PieceId, LandedPiece]:
        """Those whose good rows Copper holds."""
        return live_pieces(self.batches[: self.published_through])

    @property
    def pending(self) -> list[Batch]:
        through = self.published_through
        return [batch for batch in live_batches(self.batches) if batch.number > through]

    @property
    def groups(self) -> list[Group]:
        groups: list[Group] = []
        for verdict in self.passed:
            groups[0 if verdict.rebuild else len(groups) :] = verdict.groups
        return groups

    def needs_rebuild(self, table: Table) -> bool:
        published, last = self.published, self.verdicts[-1] if self.verdicts else None
        return (
            published is None
            or not self.has_tables
            or published.ledger.data_hash != table.data_hash("copper")
            # Its rows are in quarantine now, even if the contract has been put back.
            or (last is not None and last.rebuild and not last.passed)
            or any(batch.snapshot for batch in self.pending)
        )


@dataclass(frozen=True)
class Work:
    rebuild: bool
    batches: Sequence[Batch]
    live: dict[PieceId, LandedPiece]
    judged: Sequence[PieceId]
    withdrawn: Sequence[PieceId]
    """Published pieces whose file has been replaced."""

    def pieces_after(self, batch: int) -> list[PieceId]:
        return [at for at in self.judged if at.batch > batch]


def find_work(history: History, table: Table, key: HashKey | None, *, rebuild: bool) -> Work | None:
    key_fingerprint = key.fingerprint if key else None
    live, published = live_pieces(history.batches), history.published
    if rebuild or history.needs_rebuild(table) or (published and published.key_fingerprint != key_fingerprint):
        return Work(True, live_batches(history.batches), live, list(live), [])
    if not history.pending:
        return None
    through = history.published_through
    before = history.published_pieces
    return Work(
        False, history.pending, live, [at for at in live if at.batch > through], [at for at in before if at not in live]
    )
