"""Checks of a source that is a Python function, in every environment."""

from collections.abc import Iterator

from pla_dagster.contract.datatypes import TEMPORAL, is_numeric
from pla_dagster.contract.ingestion_checks import BRONZE
from pla_dagster.contract.models import Contract
from pla_dagster.contract.problems import Finding
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.source_models import PythonSource
from pla_dagster.contract.table import Table
from pla_dagster.contract.user_code import function_problem


def check_function_sources(contract: Contract, table: Table, settings: Settings) -> Iterator[Finding]:
    for env, source in contract.ingestion.bronze.source.items():
        if not isinstance(source, PythonSource):
            continue
        stops = env == settings.env
        if problem := function_problem(settings.project, source.dynamic_configs.function):
            yield Finding((*BRONZE, "source", env, "dynamic_configs", "function"), problem, stops=stops)
        if table.cursor and not (is_numeric(datatype := table.field_named(table.cursor).type) or datatype in TEMPORAL):
            message = f"'{table.cursor}' is {datatype}; declare a function's cursor as a timestamp, a date or a number"
            yield Finding((*BRONZE, "filter", "column"), message, stops=stops)
