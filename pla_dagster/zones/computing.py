"""The rows of a derived table: a copy of its input, the contract's SQL, or its Python function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from pla_dagster.contract.columns import copied_columns, visible_to_sql
from pla_dagster.contract.hashes import Hashes
from pla_dagster.contract.table import Column, TableRef, Zone
from pla_dagster.errors import InvalidError
from pla_dagster.lake import quoting
from pla_dagster.lake.failures import evaluated, planned
from pla_dagster.lake.step import Step
from pla_dagster.lake.true_types import with_true_types
from pla_dagster.zones.protocol import Request
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.stored_hashes import stored_hashes, with_hashed_literals
from pla_dagster.zones.transforms import Transform, kept_hashes

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Result(NamedTuple):
    rows: "DataFrame"
    columns: Sequence[Column]
    hashes: Hashes
    evaluate: Callable[[Callable[[], None]], None]
    """Runs an action on the rows, and puts what goes wrong in the words that fit their origin."""


def only(rows: "DataFrame", columns: Sequence[Column]) -> "DataFrame":
    return rows.selectExpr(*(f"{quoting.name(column.name)} AS {quoting.name(column.name)}" for column in columns))


@dataclass(frozen=True)
class Computation:
    step: Step
    request: Request
    zone: Zone
    snapshot: Snapshot

    def schemas(self, technical: set[str]) -> dict[TableRef, list[Column]]:
        inputs = self.request.table.derivations[self.zone].inputs
        return {ref: visible_to_sql(self.snapshot.columns(ref), technical) for ref in inputs}

    def rows(self, ref: TableRef, columns: Sequence[Column]) -> "DataFrame":
        return only(self.snapshot.rows(ref, self.step.engine), columns)

    def argument(self, ref: TableRef, columns: Sequence[Column]) -> "DataFrame":
        return self.step.engine.for_any_query(self.rows(ref, columns))

    @cached_property
    def hashes(self) -> dict[TableRef, Hashes]:
        inputs = self.request.table.derivations[self.zone].inputs
        return {ref: stored_hashes(self.snapshot, self.snapshot.tables, ref) for ref in inputs}

    def hash_values(self) -> list[Callable[[], "DataFrame"]]:
        """Each of the inputs' columns of text that holds hashes, to be read only if it is needed."""
        return [
            partial(self.rows, ref, [column])
            for ref, hashes in self.hashes.items()
            for column in (self.snapshot.columns(ref) if hashes else ())
            if column.name.lower() in hashes and column.type == "string"
        ]


def _query(job: Computation, sql: str, hashes: Mapping[TableRef, Hashes], view: Callable[["DataFrame"], str]) -> Result:
    # sqlglot is slow to import, and most contracts have no SQL.
    from pla_dagster.contract.diagnosis import column_mistake
    from pla_dagster.contract.hash_flow import hash_use
    from pla_dagster.contract.sql import SqlError, bind_tables, output_columns, technical_columns_in

    step, file, title = job.step, job.request.table.file, f"{job.zone.title()}'s SQL"
    schemas, what = job.schemas(technical_columns_in(sql)), f"{file}: {title}"
    try:
        columns, use = output_columns(sql, schemas), hash_use(sql, schemas, hashes)
        if misuse := next((remark.message for remark in use.remarks if remark.severity == "error"), None):
            raise SqlError(misuse)
    except SqlError as error:
        raise InvalidError(f"{what} does not fit its tables as they were last published: {error}") from None
    hashed = [ref for ref in schemas if hashes[ref]]
    protected = with_hashed_literals(use, what, job.request.settings, step.lake, job.snapshot, hashed)
    views = {ref: view(job.argument(ref, schema)) for ref, schema in schemas.items()}
    bound = bind_tables(protected, views.__getitem__)
    rows = planned(what, lambda: only(step.engine.spark.sql(bound), columns), lambda: column_mistake(sql, schemas))
    return Result(with_true_types(rows), columns, use.outputs, partial(evaluated, f"{title} in {file}"))


@contextmanager
def compute(job: Computation) -> Iterator[Result]:
    """The rows can be read until the block ends."""
    table, engine = job.request.table, job.step.engine
    derivation, hashes = table.derivations[job.zone], job.hashes
    if derivation.sql:
        with engine.views() as view:
            yield _query(job, derivation.sql, hashes, view)
    elif derivation.transform:
        schemas, transform = job.schemas(set()), Transform(job.request.settings.project, derivation.transform)
        arguments = [(ref, job.argument(ref, schemas[ref])) for ref in derivation.inputs]
        with engine.serving_pyspark_functions():
            rows, columns = transform.apply(arguments, schemas)
            yield Result(only(rows, columns), columns, kept_hashes(columns, hashes), transform.evaluate)
    else:
        source = derivation.inputs[0]
        copied = copied_columns(source, job.snapshot.columns(source))
        yield Result(job.rows(source, copied), copied, hashes[source], partial(evaluated, f"the copy of {source}"))
