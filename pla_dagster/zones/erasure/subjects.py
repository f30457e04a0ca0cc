"""Turns what an operator typed into a subject, and finds the keys of that subject's rows."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.silver_columns import find_field
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.lake.step import Step
from pla_dagster.zones.erasure.holds import INTENT, Hold, Holds
from pla_dagster.zones.erasure.matcher import Subject, is_whole_number, keyed_hash, normalised
from pla_dagster.zones.erasure.removal import by_piece, matching_rows, pieces_of


def parse_subject(table: Table, written: Sequence[str]) -> dict[str, str]:
    """By field. No message repeats a value."""
    values: dict[str, str] = {}
    for each in written:
        name, is_named, text = each.partition("=")
        if not is_named and len(table.keys) != 1:
            raise InvalidError(f"{table.name} has no key of one field, so write each --key as FIELD=VALUE")
        field = find_field(table.fields, name) if is_named else table.keys[0]
        if field is None:
            hint = did_you_mean(name, [field.name for field in table.fields])
            raise InvalidError(f"what stands before '=' in --key is no field of {table.name}{hint}")
        if field.name in values:
            raise InvalidError(f"'{field.name}' is given twice; erase one subject at a time")
        if field.type != "string" and not is_whole_number(field.type):
            raise InvalidError(f"'{field.name}' is {field.type}; name a subject by fields of text or whole numbers")
        value = normalised(text if is_named else each, field)
        if value is None or (is_whole_number(field.type) and not value.removeprefix("-").isdecimal()):
            raise InvalidError(f"the value for '{field.name}' is empty, or is no {field.type}")
        values[field.name] = value
    return dict(sorted(values.items()))


def subject_of(secret: bytes, values: Mapping[str, str]) -> Subject:
    digests = tuple(keyed_hash(secret, value) for value in values.values())
    return Subject(fields=tuple(values), digests=digests, lengths=tuple(map(len, values.values())))


def _keys_of_rows(step: Step, holds: Holds) -> list[Subject]:
    """A row's other versions go with it, or one of them would take its place in Silver."""
    keys, pieces = holds.table.keys, pieces_of(step.record, "bronze")
    found: set[tuple[str | None, ...]] = set()
    for batch in matching_rows(step, "bronze", holds).toArrow().to_batches():
        for at, rows in by_piece(batch):
            found |= set(zip(*(holds.place(key, pieces[at]).values(rows) for key in keys), strict=True))
    digests = [tuple(keyed_hash(holds.secret, value) for value in key if value) for key in found if all(key)]
    return [Subject(fields=tuple(key.name for key in keys), digests=each, lengths=()) for each in sorted(digests)]


def new_hold(step: Step, known: Holds, values: Mapping[str, str], by: str) -> Hold:
    table, keys = known.table, {key.name for key in known.table.keys}
    fields = [field for field in table.fields if field.name in values or field.primary_key]
    hold = Hold(
        number=len(step.record.of(INTENT)) + 1,
        by=by,
        at=datetime.now(UTC),
        subjects=(subject_of(known.secret, values),),
        source_names={field.name: field.source_name for field in fields},
        types={field.name: field.type for field in fields},
    )
    if not keys or keys == set(values) or step.record.current("bronze") is None:
        return hold
    return hold.model_copy(update={"subjects": (*hold.subjects, *_keys_of_rows(step, known.only(hold)))})
