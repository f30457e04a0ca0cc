"""Copper: judge the pending batches, quarantine what is rejected, and publish only on a pass."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.scalars import PROTECTED
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.lake import ledger, purging
from pla_dagster.lake.record import Commit
from pla_dagster.lake.schemas import columns_of
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted, shortened
from pla_dagster.zones.assessment import Assessment, assess
from pla_dagster.zones.batches import rows_of
from pla_dagster.zones.copper_checks import check_results, failure_message
from pla_dagster.zones.judging import good_rows, rejected_rows
from pla_dagster.zones.protection import HashKey, hash_key
from pla_dagster.zones.protocol import Accounting, Outcome, Report, Request
from pla_dagster.zones.reports import report
from pla_dagster.zones.verdicts import History, LedgerRow, Verdict, Work, find_work


def _write_quarantine(step: Step, table: Table, work: Work, found: Assessment, run_seq: int) -> Commit | None:
    rejected = rejected_rows(found.judged, table, found.rules, run_seq)
    if work.rebuild:
        step.define("quarantine", rejected, {field.name: field.classification for field in table.fields})
        step.delete("quarantine")
    else:
        withdrawn = rows_of(work.withdrawn if found.passed else [])
        removed = step.delete("quarantine", f"_batch >= {work.batches[0].number} OR {withdrawn}")
        if not removed and not found.rejected:
            return step.record.current("quarantine")
    if found.rejected:
        step.append("quarantine", rejected)
    return step.stage("quarantine", "replace" if work.rebuild else "change", data_hash=table.data_hash("copper"))


def _protects_more(step: Step, table: Table) -> bool:
    """Whether the contract now hashes or drops a field that Copper's earlier versions hold in the clear."""
    if step.record.current("copper") is None:
        return False
    kept = {field.name.lower() for field in table.fields if field.classification not in PROTECTED}
    clear = {c.name.lower() for c in columns_of(step.fields("copper")) if c.classification not in PROTECTED}
    # A column that is gone may be one that was renamed as it became protected.
    return len(kept) < len(table.fields) and any(name[0] != "_" for name in clear - kept)


def _publish(
    step: Step, table: Table, work: Work, found: Assessment, key: HashKey | None, run_seq: int
) -> Commit | None:
    good = good_rows(found.judged, table, found.rules, run_seq)
    withdrawn = 0
    if work.rebuild:
        if _protects_more(step, table):
            purging.stage_due(step, ("quarantine", "copper"))
        step.define("copper", good, {field.name: field.classification for field in table.fields})
        step.overwrite("copper", good)
    else:
        withdrawn = step.delete("copper", rows_of(work.withdrawn)) if work.withdrawn else 0
        if found.rows > found.rejected:
            step.append("copper", good)
        elif not withdrawn:
            return step.record.current("copper")
    bronze = step.record.written("bronze")
    assert bronze is not None
    return step.stage(
        "copper",
        "replace" if work.rebuild else "change" if withdrawn else "append",
        data_hash=table.data_hash("copper"),
        inputs={f"bronze.{table.name}": bronze.pin},
        detail={"run_seq": run_seq, "key": key.fingerprint if key else None, "withdrawn": withdrawn},
    )


def _decide(step: Step, table: Table, work: Work, found: Assessment, key: HashKey | None, run_seq: int) -> Verdict:
    quarantine = _write_quarantine(step, table, work, found, run_seq)
    copper = _publish(step, table, work, found, key, run_seq) if found.passed else None
    bronze, read = step.record.current("bronze"), sum(batch.rows for batch in work.batches)
    judged = read - found.erased if found.schema_errors else found.rows
    row = LedgerRow(
        run_seq=run_seq,
        contract_name=table.contract_name,
        contract_version=table.contract_version,
        table_name=table.name,
        status="PASSED" if found.passed else "FAILED",
        enforced_at=datetime.now(UTC),
        row_count=read,
        violation_count=found.rejected,
        published_count=judged - found.rejected if found.passed else 0,
        superseded_count=read - judged - found.erased,
        deleted_count=found.erased,
        withheld_count=0 if found.passed else judged - found.rejected,
        first_batch=work.batches[0].number,
        last_batch=work.batches[-1].number,
        bronze_version=bronze.version if bronze else None,
        copper_version=copper.version if copper else None,
        quarantine_version=quarantine.version if quarantine else None,
        data_hash=table.data_hash("copper"),
    )
    verdict = Verdict(
        ledger=row,
        rebuild=work.rebuild,
        key_fingerprint=key.fingerprint if key else None,
        checks=check_results(table, found),
        groups=tuple(found.groups),
        settled=found.spellings.settled,
        inherited=found.spellings.inherited,
    )
    step.stage(ledger.VERDICT, "note", detail=verdict.model_dump(mode="json"))
    step.commit()
    ledger.catch_up(step.lake, step.name, step.record)
    return verdict


def _first_rejected(step: Step, run_seq: int) -> str | None:
    rows = step.read("quarantine").where(f"_run_seq = {run_seq}").orderBy(*ARRIVAL).select("_file", "_position")
    return next((f"{file}:{position}" for file, position in rows.limit(1).collect()), None)


def _report(step: Step, outcome: Outcome, message: str, verdict: Verdict) -> Report:
    row = verdict.ledger
    return report(
        step,
        "copper",
        outcome,
        message,
        accounting=Accounting() if outcome == "unchanged" else row.accounting,
        checks=verdict.checks,
        facts={
            "run_seq": row.run_seq,
            "status": row.status,
            "enforced_at": row.enforced_at.isoformat(timespec="seconds"),
        },
        warnings=tuple(
            line
            for check in verdict.checks
            if check.name == "drift" and not check.passed and outcome != "unchanged"
            for line in check.message.splitlines()
        ),
    )


def _replacement_warnings(step: Step, table: Table, history: History, work: Work, run_seq: int) -> Iterator[str]:
    copper = step.record.written("copper")
    if not work.withdrawn or copper is None:
        return
    before = history.published_pieces
    files = list(dict.fromkeys(before[at].origin for at in work.withdrawn))
    if copper.detail["run_seq"] == run_seq and (rows := copper.detail["withdrawn"]):
        yield f"{shortened(files)} changed, so {counted(rows, 'published row')} gave way to the new content"
    if table.keys and not table.order_by and any(at in work.live and at > work.withdrawn[0] for at in before):
        yield f"with no `order_by`, rows of {shortened(files)} now win over those of files that were loaded after it"


def run_copper(step: Step, request: Request) -> Report:
    table, history = request.table, History.of(step.record)
    for field in table.fields:
        if field.checked_against:
            raise InvalidError(
                f"{table.contract_file}: '{field.name}' sets {field.checked_against[0]}, but has no list; "
                "remove the key, or use `allowed_values`"
            )
    if not history.batches:
        return report(step, "copper", "skipped", "Bronze has no batch yet")
    last_run_seq = ledger.catch_up(step.lake, step.name, step.record)
    key = hash_key(request.settings, step.lake, table)
    work = find_work(history, table, key.fingerprint if key else None, rebuild=request.options.rebuild)
    if work is None:
        return _report(step, "unchanged", "no new batch to judge", history.verdicts[-1])
    found = assess(step, request, history, work, key)
    verdict = _decide(step, table, work, found, key, last_run_seq + 1)
    if not verdict.passed:
        first = _first_rejected(step, verdict.ledger.run_seq) if found.rejected else None
        return _report(step, "failed", failure_message(table, found, first), verdict)
    message = f"PASSED: {counted(verdict.ledger.published_count, 'row')} published, {found.rejected:,} quarantined"
    result = _report(step, "written", message, verdict)
    return replace(
        result, warnings=(*result.warnings, *_replacement_warnings(step, table, history, work, last_run_seq + 1))
    )
