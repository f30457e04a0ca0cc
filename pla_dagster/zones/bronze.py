"""Bronze: every batch as it came, appended and never changed."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from pla_dagster.contract.names import match_key
from pla_dagster.contract.source_models import FileSource
from pla_dagster.contract.table import BRONZE_LOAD_DATE, Column, Table, most_sensitive
from pla_dagster.errors import InvalidError
from pla_dagster.lake import delta
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted, shortened
from pla_dagster.zones.batches import Batch, LandedPiece, load_batches
from pla_dagster.zones.file_loads import Load, plan_files
from pla_dagster.zones.landing import bronze_fields, land, name_columns
from pla_dagster.zones.protocol import Accounting, Report, Request
from pla_dagster.zones.reports import report


def _reshape(step: Step, table: Table) -> None:
    """The same rows under the partitions and the load date that the contract now asks for."""
    if step.record.current("bronze") is None:
        return
    stored, fields = delta.open_table(step.location("bronze")), bronze_fields(step, table)
    if fields == delta.fields_of(stored) and stored.metadata().partition_columns == list(table.bronze_partitions):
        return
    rows = step.read("bronze").drop(BRONZE_LOAD_DATE).selectExpr("*", f"CAST(_loaded_at AS date) AS {BRONZE_LOAD_DATE}")
    delta.define(step.location("bronze"), fields, table.bronze_partitions)
    step.overwrite("bronze", rows)
    step.stage("bronze", "change")
    step.commit()


def _append(step: Step, table: Table, load: Load, number: int) -> Batch:
    assert table.source is not None
    before = step.record.current("bronze")
    fields, loaded_at = bronze_fields(step, table), datetime.now(UTC)
    named = [(piece, name_columns(piece, fields)) for _, piece in load.pieces]
    land(step, table, fields, named, number, loaded_at)
    batch = Batch(
        number=number,
        loaded_at=loaded_at,
        format=table.source.format,
        snapshot=not table.incremental,
        data_hash=table.data_hash("bronze"),
        rows=delta.row_count(delta.open_table(step.location("bronze"))) - ((before and before.row_count) or 0),
        pieces=tuple(
            LandedPiece(name=piece.name, origin=origin, columns=columns, detected=dict(piece.detected))
            for (origin, _), (piece, columns) in zip(load.pieces, named, strict=True)
        ),
        files=tuple(load.files),
    )
    step.stage("bronze", "append", data_hash=batch.data_hash, detail={"batch": batch.model_dump(mode="json")})
    step.commit()
    return batch


def _classified(table: Table, columns: Sequence[Column], batch: Batch) -> tuple[Column, ...]:
    """Bronze holds values in the clear, so a column that nobody has classified is shown as restricted."""
    headers = {landed.column: match_key(landed.header) for piece in batch.pieces for landed in piece.columns}

    def classify(column: Column) -> Column:
        if column.name == BRONZE_LOAD_DATE or (column.name[0] == "_" and column.name != "_raw"):
            return column
        key = headers.get(column.name, match_key(column.name))
        declared = [
            field.classification
            for field in table.fields
            if key in (match_key(field.source_name), match_key(field.source_name.partition(".")[0]))
        ]
        return replace(column, classification=most_sensitive(declared or ["restricted"]))

    return tuple(map(classify, columns))


def run_bronze(step: Step, request: Request) -> Report:
    table = request.table
    if not isinstance(table.source, FileSource) or table.streaming or table.deletes:
        what = (
            "streams"
            if table.streaming
            else "`silver.deletes`"
            if table.deletes
            else f"{table.source and table.source.format} sources"
        )
        raise InvalidError(f"{table.file}: the contract is valid, but this release does not run {what}")
    _reshape(step, table)
    batches = load_batches(step.record)
    load = plan_files(request, table.source, batches)
    if load.is_new:
        batch = _append(step, table, load, len(batches) + 1)
        message = f"batch {batch.number}: {counted(batch.rows, 'row')} from {counted(len(batch.files), 'file')}"
        result = report(step, "bronze", "written", message, accounting=Accounting(batch.rows, batch.rows))
    elif batches:
        batch, result = batches[-1], report(step, "bronze", "unchanged", "nothing new at the source")
    else:
        message = f"nothing to load yet from {table.source.dynamic_configs.path}"
        return report(step, "bronze", "skipped", message, warnings=tuple(load.warnings))
    detected = {f"{key}: {value}" for piece in batch.pieces for key, value in piece.detected.items()}
    facts = {
        "batch": batch.number,
        "loaded_at": batch.loaded_at.isoformat(timespec="seconds"),
        "files": shortened([file.name for file in batch.files]),
        "detected": shortened(sorted(detected)),
    }
    return replace(
        result,
        columns=_classified(table, result.columns, batch),
        facts={key: value for key, value in facts.items() if isinstance(value, int | str) and value},
        warnings=tuple(load.warnings),
    )
