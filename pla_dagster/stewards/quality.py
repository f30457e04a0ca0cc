"""What the lake records of a table: where it stands, and its verdicts over time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pla_dagster.contract.settings import Settings
from pla_dagster.contract.table import ZONES, Table
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.record import Record
from pla_dagster.stewards.disclosure import shown_message, shown_reason
from pla_dagster.stewards.lineage import Json
from pla_dagster.zones.protocol import CheckResult, declared_checks
from pla_dagster.zones.silver_checks import silver_checks
from pla_dagster.zones.status import table_status
from pla_dagster.zones.verdicts import History, Verdict

MOST_VERDICTS = 400
"""Over a year of daily runs."""
_LEDGER = set(
    "run_seq status enforced_at contract_version row_count published_count violation_count superseded_count "
    "deleted_count withheld_count list_versions decision decided_by decision_reason".split()
)


class Quality(NamedTuple):
    standing: Json
    """Small enough for every table's to load with the site."""
    details: Json | None
    """Loaded with the table's page. None before the first verdict."""


def _broken_rules(table: Table, checks: Sequence[CheckResult]) -> list[Json]:
    rows = Counter[str]()
    for check in checks:
        for reason, count in check.rules.items():
            rows[shown_reason(table, reason)] += count
    return [{"rule": rule, "rows": count} for rule, count in rows.most_common()]


def _verdict(table: Table, verdict: Verdict) -> Json:
    return verdict.ledger.model_dump(mode="json", include=_LEDGER) | {
        "broken": _broken_rules(table, verdict.checks),
        "stopped_by": [check.name for check in verdict.checks if check.blocks],
    }


def _checks(table: Table, running: Table, checks: Sequence[CheckResult]) -> list[Json]:
    descriptions = {spec.name: spec.description for zone in ZONES for spec in declared_checks(running, zone)}
    return [
        {
            "name": check.name,
            "description": descriptions.get(check.name),
            "passed": check.passed,
            "blocks": check.blocks,
            "message": shown_message(table, check),
            "broken": _broken_rules(table, [check]),
        }
        for check in checks
    ]


def read_quality(settings: Settings, table: Table, running: Table) -> Quality:
    """`running` is the version in force. The one that is written decides what is too sensitive to show."""
    status = table_status(settings, running)
    standing: Json = {
        "status": status.verdict or ("CONSUMER" if running.consumes else "NOT RUN"),
        "run_seq": status.run_seq,
        "enforced_at": status.enforced_at,
        "enforced_version": status.contract_version,
        "rows": status.rows,
        "pending_batches": len(status.pending_batches),
        "behind": status.behind,
        "deletes": [{"status": name, "count": count} for name, count in sorted(status.deletes.items())],
    }
    if not status.runs:
        return Quality(standing, None)
    record = guarded(lambda: Record(open_lake(settings.lake), table.name))
    # A run may have ended since the status was read, and the page must agree with itself.
    verdicts = History.of(record).verdicts[: len(status.runs)]
    stands = next((verdict for verdict in verdicts if verdict.ledger.run_seq == status.run_seq), None)
    checks = list(stands.checks if stands else ())
    if record.written("silver") and not running.derived_silver:
        # A cast that failed leaves no record, so only a run can speak for that check.
        checks += [check for check in silver_checks(record, running) if check.name != "casts"]
    details = {
        "checks": _checks(table, running, checks),
        "verdicts": [_verdict(table, verdict) for verdict in verdicts[-MOST_VERDICTS:]],
        "total": len(verdicts),
    }
    recent = [verdict.ledger.status for verdict in verdicts[-10:]]
    return Quality(standing | {"recent": recent, "warnings": sum(not check.passed for check in checks)}, details)
