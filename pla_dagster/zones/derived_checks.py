"""The check that a derived table has one row for each key. A join that multiplies rows fails it."""

from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.table import Table, Zone
from pla_dagster.errors import InvalidError
from pla_dagster.lake import quoting
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.protocol import CheckResult, declared_checks


def key_holds(table: Table, zone: Zone) -> tuple[CheckResult, ...]:
    return tuple(CheckResult(spec.name, True, "holds on every row") for spec in declared_checks(table, zone))


def check_key(step: Step, table: Table, zone: Zone) -> tuple[CheckResult, ...]:
    """Reads what this step has written and not yet committed, so the rows are computed only once."""
    key, stored = table.derivations[zone].key, [field["name"] for field in step.fields(zone)]
    if not key:
        return ()
    if lacking := next((name for name in key if name.lower() not in map(str.lower, stored)), None):
        raise InvalidError(f"{table.file}: `primary_key` names no column '{lacking}'{did_you_mean(lacking, stored)}")
    names = [quoting.name(name) for name in key]
    rows = step.engine.read(step.location(zone)).selectExpr(
        f"{' OR '.join(f'{name} IS NULL' for name in names)} AS is_null",
        f"count(*) OVER (PARTITION BY {', '.join(names)}) > 1 AS is_shared",
    )
    null, shared = count_by(rows, [], ["is_null", "is_shared AND NOT is_null"])[0]
    rules = {rule: count for rule, count in (("a null in the key", null), ("a key that is shared", shared)) if count}
    if not rules:
        return key_holds(table, zone)
    found = ", and ".join(f"{counted(count, 'row')} with {rule}" for rule, count in rules.items())
    advice = "; look for a join that matches more than one row" * bool(shared)
    message = f"the key ({', '.join(key)}) does not hold: {found}{advice}"
    return (CheckResult(declared_checks(table, zone)[0].name, False, message, True, null + shared, rules),)
