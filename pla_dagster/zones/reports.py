"""Builds a step's report from what the commit record says."""

from dataclasses import replace
from typing import Any

from pla_dagster.contract.table import TableRef
from pla_dagster.lake.schemas import columns_of
from pla_dagster.lake.step import Step
from pla_dagster.zones.protocol import Outcome, Report


def report(step: Step, zone: str, outcome: Outcome, message: str, **rest: Any) -> Report:
    result = Report(TableRef(zone, step.name), outcome, message, **rest)
    if written := step.record.written(zone):
        columns = columns_of(step.fields(zone))
        return replace(result, row_count=written.row_count, version=written.version, columns=columns)
    return result
