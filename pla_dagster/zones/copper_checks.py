"""Words an assessment as check results, and as the message of a failed run."""

from collections.abc import Sequence

from pla_dagster.contract.datatypes import is_numeric
from pla_dagster.contract.source_models import FileSource
from pla_dagster.contract.table import Table
from pla_dagster.wording import counted
from pla_dagster.zones.assessment import Assessment
from pla_dagster.zones.protocol import CheckResult, declared_checks

_MOST_LINES = 12


def _lines(messages: Sequence[str]) -> str:
    more = [f"and {len(messages) - _MOST_LINES:,} more"] if len(messages) > _MOST_LINES else []
    return "\n".join([*messages[:_MOST_LINES], *more])


def _result(name: str, table: Table, found: Assessment) -> CheckResult:
    if name == "drift":
        return CheckResult(name, not found.drift, _lines(found.drift) or "the source has the declared columns")
    if found.schema_errors and name == "schema":
        return CheckResult(name, False, _lines(found.schema_errors), blocks=True)
    if found.schema_errors:
        return CheckResult(name, False, "not evaluated, because the schema check failed")
    if name == "row_count":
        return CheckResult(
            name, not found.count_errors, _lines(found.count_errors) or "holds", bool(found.count_errors)
        )
    rows = found.by_check.get(name, 0)
    if not rows:
        return CheckResult(
            name, True, "holds over the current rows" if name == "unique" else f"holds on {counted(found.rows, 'row')}"
        )
    rules = {rule.reason: count for rule, count in found.by_rule.items() if rule.check == name and count}
    if name == "unique":
        return CheckResult(name, False, f"{rows:,} current rows share a value with another", True, rows, rules)
    limit = f"{'over' if found.over_tolerance else 'within'} the tolerance of {table.tolerance}"
    message = f"{rows:,} of {counted(found.rows, 'row')} quarantined; all rejected rows together are {limit}"
    message += f", leaving out {found.mended:,} that the source has changed since" if found.mended else ""
    return CheckResult(name, False, message, bool(found.over_tolerance), rows, rules)


def check_results(table: Table, found: Assessment) -> tuple[CheckResult, ...]:
    return tuple(_result(spec.name, table, found) for spec in declared_checks(table, "copper"))


def _spelling_hint(table: Table, found: Assessment) -> str | None:
    """A value that is not valid is often only spelt in a way that detection does not know."""
    broken = {rule.flag for rule, count in found.by_rule.items() if count}
    types = {field.type for index, field in enumerate(table.fields) if f"__cast{index}" in broken} - {"string"}
    if not types or not isinstance(table.source, FileSource):
        return None
    keys = [f"`{datatype}_format`" for datatype in ("date", "timestamp") if datatype in types]
    keys += ["`decimal`", "`thousands`"] if any(map(is_numeric, types)) else []
    return f"If the values are right as written, set {' or '.join([*keys, '`null_values`'])} under `dynamic_configs`."


def failure_message(table: Table, found: Assessment, first_rejected: str | None) -> str:
    causes = [*found.schema_errors, *filter(None, [found.over_tolerance]), *found.count_errors]
    if found.by_check.get("unique"):
        causes.append("current rows share a value that must be unique")
    broken = sorted(((count, rule.reason) for rule, count in found.by_rule.items() if count), key=lambda each: -each[0])
    lines = [_lines(causes), _lines([f"  {reason}: {counted(count, 'row')}" for count, reason in broken])]
    lines.append(_spelling_hint(table, found) or "")
    if first_rejected:
        lines.append(f"The first is at {first_rejected}. See them all with:")
        lines.append(f'  pla sql "select _file, _position, _reasons from quarantine.{table.name}"')
    lines.append(f"Nothing was published. Mend the source or {table.contract_file}, and run again.")
    if table.incremental and not table.reads_a_table:
        lines.append("Deleting a loaded file does not withdraw it; replacing it does, even by one with no rows.")
    elif table.incremental and found.over_tolerance:
        lines.append(
            "A row that cannot come again under its key stays rejected: raise `tolerance` for one run to go on."
        )
    return "\n".join(filter(None, lines))
