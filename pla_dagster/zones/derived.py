"""A derived table: every Gold, and a Silver with SQL, with a transform or of a consumer. It is written whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pla_dagster.contract.hashes import UNKNOWN
from pla_dagster.contract.stated_classes import as_stated
from pla_dagster.contract.table import Column, Table, TableRef, Zone
from pla_dagster.errors import InvalidError
from pla_dagster.lake.record import Pin
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones.computing import Computation, compute
from pla_dagster.zones.consumption import consumed_by, publish_consumed, stage_consumed, unconsumed_run
from pla_dagster.zones.derived_checks import check_key, key_holds
from pla_dagster.zones.in_force import published_snapshot, record_contract
from pla_dagster.zones.protocol import Report, Request
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.reports import report
from pla_dagster.zones.stored_hashes import stored_hashes
from pla_dagster.zones.transforms import with_hashes_as_pii, written_hashes

_CHOICE = "choice"
"""In the pin of Copper's current rows: its contract's key and order, which decide them as much as the rows do."""


def _pins(snapshot: Snapshot, table: Table, zone: Zone) -> dict[str, Pin]:
    pins = {}
    for ref in table.derivations[zone].inputs:
        owner = snapshot.tables.get(ref.stored.name) if ref.is_current_view else None
        if pin := snapshot.pin(ref):
            pins[str(ref)] = {**pin, _CHOICE: owner.data_hash("silver")} if owner else pin
    return pins


def _is_same(was: Pin, now: Pin) -> bool:
    """A pin lacks the choice where the contract was not at hand."""
    return {_CHOICE: now.get(_CHOICE), **was} == {_CHOICE: was.get(_CHOICE), **now}


def unseen_pins(snapshot: Snapshot, table: Table, zone: Zone) -> dict[str, Pin] | None:
    """The inputs as they are now, if all exist and the table has not been built from them."""
    pins, built = _pins(snapshot, table, zone), snapshot.written(TableRef(zone, table.name))
    is_built = (
        built is not None
        and (built.data_hash, built.inputs.keys()) == (table.data_hash(zone), pins.keys())
        and all(_is_same(built.inputs[name], pin) for name, pin in pins.items())
    )
    return None if is_built or len(pins) < len(set(table.derivations[zone].inputs)) else pins


def waiting_work(snapshot: Snapshot, table: Table, zone: Zone) -> object | None:
    """All that a run would take in now. A PASSED run that brought no row is still to be noted as consumed."""
    is_built = snapshot.written(TableRef(zone, table.name)) is not None
    return unseen_pins(snapshot, table, zone) or (
        unconsumed_run(snapshot, table) if is_built and zone == "silver" else None
    )


def shared_hash_key(snapshot: Snapshot, own: TableRef, inputs: Sequence[TableRef]) -> str | None:
    """The fingerprint of the key behind the inputs' hashes. Under two keys, one value would not join itself."""
    written = {ref: snapshot.written(ref) for ref in inputs}
    keys = {ref: commit.detail["key"] for ref, commit in written.items() if commit and commit.detail["key"]}
    if len(set(keys.values())) > 1:
        names = " ".join(dict.fromkeys(ref.stored.name for ref in keys))
        raise InvalidError(f"{own} reads tables whose pii was hashed with different keys; run `pla run {names}`")
    return next(iter(keys.values()), None)


def _can_mend_hashes(snapshot: Snapshot, own: TableRef, inputs: Sequence[TableRef]) -> bool:
    """Whether it was built while an input's contract could not say what its hashes stand for, and now it can."""

    def has_unknown(ref: TableRef) -> bool:
        return any(hashed.type == UNKNOWN for hashed in stored_hashes(snapshot, snapshot.tables, ref).values())

    return has_unknown(own) and not any(map(has_unknown, inputs))


def _waiting(step: Step, request: Request, zone: Zone, missing: Sequence[TableRef]) -> Report:
    consumed = request.table.consumes.source if request.table.consumes else None
    for ref in missing:
        owner = request.related.get(ref.stored.name)
        if owner and not owner.has_input:
            return report(step, zone, "skipped", f"{ref.stored} has no source in {request.settings.env}")
        if ref.zone == "copper" and ref.stored.name in (step.name, consumed):
            return report(step, zone, "skipped", f"no run of {ref.stored} has passed yet")
        if ref.stored.name == step.name or (owner and owner.consumes):
            return report(step, zone, "skipped", f"{ref} has not been built yet")
    names = " ".join(dict.fromkeys(ref.stored.name for ref in missing))
    raise InvalidError(
        f"{zone}.{step.name} reads {missing[0]}, which has never been built; run `pla run {names}` first"
    )


def _refuse_to_orphan(step: Step) -> None:
    """Only a plain Silver keeps these up, and without the trail a deleted row would come back."""
    if step.record.current("deletes") or step.record.current("history"):
        raise InvalidError(
            f"{step.name} has recorded deletes or history, so its Silver cannot be computed by `sql` or `transform`; "
            f"move that to a contract of its own with `consumes: {{table: copper.{step.name}}}`"
        )


def _write(step: Step, request: Request, zone: Zone, snapshot: Snapshot, pins: Mapping[str, Pin]) -> Report:
    """Stages the table, unless its key does not hold."""
    table, derivation = request.table, request.table.derivations[zone]
    key = shared_hash_key(snapshot, TableRef(zone, table.name), derivation.inputs)
    with compute(job := Computation(step, request, zone, snapshot)) as result:

        def write(columns: Sequence[Column]) -> None:
            step.define(zone, result.rows, {column.name: column.classification for column in columns})
            result.evaluate(lambda: step.overwrite(zone, result.rows))

        columns, hashes = as_stated(result.columns, derivation.columns, result.hashes), result.hashes
        write(columns)
        if derivation.transform:
            hashes = written_hashes(step, zone, columns, hashes, job.hash_values())
            if (protected := with_hashes_as_pii(columns, hashes)) != columns:
                write(columns := protected)
    checks = check_key(step, table, zone)
    if broken := next((check for check in checks if not check.passed), None):
        step.take_back()
        return report(step, zone, "failed", f"{broken.message}\n{zone}.{table.name} is unchanged.", checks=checks)
    detail = {"key": key, "hashes": hashes}
    written = step.stage(zone, "replace", data_hash=table.data_hash(zone), inputs=pins, detail=detail)
    inputs = ", ".join(f"{name} (version {pin['version']})" for name, pin in pins.items())
    rows = counted(written.row_count or 0, "row")
    return Report(TableRef(zone, table.name), "written", rows, columns=columns, checks=checks, facts={"inputs": inputs})


def _as_recorded(step: Step, result: Report) -> Report:
    """With the stored types, and the lineage that only the run knows."""
    done = report(step, result.table.zone, result.outcome, result.message, checks=result.checks, facts=result.facts)
    known = {column.name: column for column in result.columns}
    return replace(done, columns=tuple(replace(known.get(each.name, each), type=each.type) for each in done.columns))


def run_derived(step: Step, request: Request, zone: Zone) -> Report:
    table, inputs = request.table, request.table.derivations[zone].inputs
    snapshot = published_snapshot(request, step.lake, inputs)
    if zone == "silver":
        _refuse_to_orphan(step)
    if missing := [ref for ref in inputs if snapshot.written(ref) is None]:
        return _waiting(step, request, zone, missing)
    # A Gold may read the producer's Copper too, and no more than Silver a version of it that does not serve.
    reads_producer = table.consumes and any(str(ref.stored) == table.consumes.table for ref in inputs)
    consumed = consumed_by(snapshot, table) if reads_producer else None
    is_rebuild = request.options.rebuild or _can_mend_hashes(snapshot, TableRef(zone, table.name), inputs)
    if pins := _pins(snapshot, table, zone) if is_rebuild else unseen_pins(snapshot, table, zone):
        result = _write(step, request, zone, snapshot, pins)
    else:
        result = Report(TableRef(zone, table.name), "unchanged", "no input has changed", checks=key_holds(table, zone))
    if result.outcome == "failed":
        return result
    if consumed and zone == "silver":
        with record_contract(step, table):
            stage_consumed(step, [consumed])
            step.commit()
        publish_consumed(step, table.domain)
        result = replace(result, facts={**result.facts, "last_processed_seq": consumed.last_processed_seq})
    elif pins:
        step.commit()
    return _as_recorded(step, result)
