"""Gold: the domain's product. Silver's rows, or the contract's SQL over any contracts' tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import default_gold_columns, visible_to_sql
from pla_dagster.contract.hashes import UNKNOWN, Hashes
from pla_dagster.contract.stated_classes import as_stated
from pla_dagster.contract.table import Column, Table, TableRef
from pla_dagster.errors import InvalidError
from pla_dagster.lake import quoting
from pla_dagster.lake.failures import evaluated, planned
from pla_dagster.lake.record import Pin
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones.protocol import Report, Request
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.reports import report
from pla_dagster.zones.stored_hashes import stored_hashes, with_hashed_literals

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _pins(snapshot: Snapshot, table: Table) -> dict[str, Pin]:
    return {str(ref): pin for ref in table.gold_inputs if (pin := snapshot.pin(ref))}


def unseen_pins(snapshot: Snapshot, table: Table) -> dict[str, Pin] | None:
    """The inputs as they are now, if all exist and Gold has not been built from them."""
    pins = _pins(snapshot, table)
    built = snapshot.written(TableRef("gold", table.name))
    is_built = built is not None and (built.data_hash, built.inputs) == (table.data_hash("gold"), pins)
    return None if is_built or len(pins) < len(table.gold_inputs) else pins


def _shared_hash_key(snapshot: Snapshot, table: Table) -> str | None:
    """The fingerprint of the key behind the inputs' hashes. Under two keys, one value would not join itself."""
    written = {ref: snapshot.written(ref) for ref in table.gold_inputs}
    keys = {ref: commit.detail["key"] for ref, commit in written.items() if commit and commit.detail["key"]}
    if len(set(keys.values())) > 1:
        names = " ".join(dict.fromkeys(ref.stored.name for ref in keys))
        raise InvalidError(
            f"gold.{table.name} reads tables whose pii was hashed with different keys; run `pla run {names}`"
        )
    return next(iter(keys.values()), None)


def _can_mend_hashes(snapshot: Snapshot, tables: Mapping[str, Table], table: Table) -> bool:
    """Whether Gold was built while an input's contract could not say what its hashes stand for, and now it can."""

    def has_unknown(ref: TableRef) -> bool:
        return any(hashed.type == UNKNOWN for hashed in stored_hashes(snapshot, tables, ref).values())

    return has_unknown(TableRef("gold", table.name)) and not any(map(has_unknown, table.gold_inputs))


def _only(rows: "DataFrame", columns: Sequence[Column]) -> "DataFrame":
    return rows.selectExpr(*(f"{quoting.name(column.name)} AS {quoting.name(column.name)}" for column in columns))


def _query(
    step: Step,
    request: Request,
    snapshot: Snapshot,
    hashes: Mapping[TableRef, Hashes],
    view: Callable[["DataFrame"], str],
) -> tuple["DataFrame", Sequence[Column], Hashes]:
    # sqlglot is slow to import, and most contracts have no SQL.
    from pla_dagster.contract.diagnosis import column_mistake
    from pla_dagster.contract.hash_flow import hash_use
    from pla_dagster.contract.sql import SqlError, bind_tables, output_columns, technical_columns_in

    table, sql = request.table, request.table.gold_sql or ""
    named, what = technical_columns_in(sql), f"{table.file}: Gold's SQL"
    schemas = {ref: visible_to_sql(snapshot.columns(ref), named) for ref in table.gold_inputs}
    try:
        columns, use = output_columns(sql, schemas), hash_use(sql, schemas, hashes)
        if misuse := next((remark.message for remark in use.remarks if remark.severity == "error"), None):
            raise SqlError(misuse)
    except SqlError as error:
        raise InvalidError(f"{what} does not fit its tables as they were last published: {error}") from None
    hashed = [ref for ref in table.gold_inputs if hashes[ref]]
    protected = with_hashed_literals(use, what, request.settings, step.lake, snapshot, hashed)
    views = {ref: view(_only(snapshot.rows(ref, step.engine), schemas[ref])) for ref in table.gold_inputs}
    bound = bind_tables(protected, views.__getitem__)
    rows = planned(what, lambda: _only(step.engine.spark.sql(bound), columns), lambda: column_mistake(sql, schemas))
    return rows, columns, use.outputs


def _waiting(step: Step, request: Request, missing: Sequence[TableRef]) -> Report:
    for ref in missing:
        owner = request.related.get(ref.stored.name)
        if ref.stored.name == step.name:
            return report(step, "gold", "skipped", f"{ref} has not been built yet")
        if owner and owner.source is None:
            return report(step, "gold", "skipped", f"{ref} has no source in {request.settings.env}")
    names = " ".join(dict.fromkeys(ref.stored.name for ref in missing))
    raise InvalidError(f"gold.{step.name} reads {missing[0]}, which has never been built; run `pla run {names}` first")


def run_gold(step: Step, request: Request) -> Report:
    table = request.table
    tables = {**request.related, table.name: table}
    snapshot = Snapshot(step.lake, tables)
    if missing := [ref for ref in table.gold_inputs if snapshot.written(ref) is None]:
        return _waiting(step, request, missing)
    is_rebuild = request.options.rebuild or _can_mend_hashes(snapshot, tables, table)
    pins = _pins(snapshot, table) if is_rebuild else unseen_pins(snapshot, table)
    if pins is None:
        return report(step, "gold", "unchanged", "no input has changed")
    key = _shared_hash_key(snapshot, table)
    hashes = {ref: stored_hashes(snapshot, tables, ref) for ref in table.gold_inputs}
    with step.engine.views() as view:
        if table.gold_sql:
            rows, columns, own_hashes = _query(step, request, snapshot, hashes, view)
        else:
            own_hashes = hashes[table.gold_inputs[0]]
            columns = default_gold_columns(table, snapshot.columns(table.gold_inputs[0]))
            rows = _only(snapshot.rows(table.gold_inputs[0], step.engine), columns)
        columns = as_stated(columns, table.gold_columns, own_hashes)
        step.define("gold", rows, {column.name: column.classification for column in columns})
        evaluated(f"Gold's SQL in {table.file}", lambda: step.overwrite("gold", rows))
    detail = {"key": key, "hashes": own_hashes}
    written = step.stage("gold", "replace", data_hash=table.data_hash("gold"), inputs=pins, detail=detail)
    step.commit()
    inputs = ", ".join(f"{name} (version {pin['version']})" for name, pin in pins.items())
    return report(step, "gold", "written", counted(written.row_count or 0, "row"), facts={"inputs": inputs})
