"""The tables of a dbt consumer. They share one commit record, so that a build publishes all of them or none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pla_dagster.contract.dbt_consumers import MODEL_ZONES
from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.locks import locked
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import Step

_OWNERS = "models"
"""A private folder with a file for each table, like `gold.revenue`, that holds the name of its commit record."""


def as_ref(target: str) -> TableRef:
    return TableRef(*target.split("."))


def _read(lake: Lake, file: str) -> str | None:
    if not lake.has_file(file):
        return None
    with lake.open(file) as stream:
        return stream.read().decode()


def owner_of(lake: Lake, ref: TableRef) -> str | None:
    """The consumer that has claimed the table. Its record names the table as `str(ref)`."""
    is_possible = ref.zone in MODEL_ZONES and ref.name.isidentifier()
    return _read(lake, lake.private(f"{_OWNERS}/{ref}")) if is_possible else None


def owners(lake: Lake) -> dict[TableRef, str]:
    names = (file.rpartition("/")[2] for file in lake.files(lake.private(_OWNERS)))
    refs = (as_ref(name) for name in names if name.count(".") == 1)
    return {ref: owner for ref in refs if (owner := owner_of(lake, ref))}


def models_of(lake: Lake, consumer: str) -> list[TableRef]:
    return [ref for ref, owner in owners(lake).items() if owner == consumer]


class ModelStep(Step):
    """Its targets are whole names, like `gold.revenue`."""

    @property
    def targets(self) -> Sequence[str]:
        return [str(ref) for ref in models_of(self.lake, self.name)]

    def location(self, zone: str) -> str:
        return self.lake.table(as_ref(zone))

    def label(self, zone: str) -> str:
        return zone

    def claim(self, ref: TableRef) -> None:
        """Before the table's first write, so that the write is found and taken back after a kill."""
        if owner_of(self.lake, ref) is None and self.lake.holds_files(self.lake.table(ref)):
            raise InvalidError(f"{ref} is in the lake already, and no dbt model wrote it; rename the model")
        if (owner := self.lake.settle(f"{_OWNERS}/{ref}", self.name)) != self.name:
            raise InvalidError(f"{ref} belongs to the consumer {owner}; rename the model")

    def _release(self, target: str) -> None:
        self.lake.remove_file(self.lake.private(f"{_OWNERS}/{target}"))

    def _unrecorded(self) -> list[str]:
        return [target for target in self.targets if self.record.current(target) is None]

    def take_back(self) -> None:
        for target in self._unrecorded():
            # A contract took the name after a kill had left only the claim.
            if Record(self.lake, as_ref(target).name).exists:
                self._release(target)
        super().take_back()
        for target in self._unrecorded():
            self.lake.remove(self.location(target))
            self._release(target)


@contextmanager
def open_models(lake: Lake, consumer: str, engine: Engine) -> Iterator[ModelStep]:
    with locked(lake, consumer) as confirm_lock:
        step = ModelStep(lake, consumer, engine, confirm_lock)
        if not step.record.exists:
            if claimed := step.targets:
                raise InvalidError(
                    f"{step.location(claimed[0])} exists, but the lake has no commit record for {consumer}; restore "
                    f"{lake.commit_record(consumer)}, or remove its tables and their files in {lake.private(_OWNERS)}"
                )
            step.record.create()
        step.take_back()
        yield step
