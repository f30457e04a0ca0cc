"""A dbt consumer's models and tests as assets and checks. Only a project that has such a consumer imports dbt."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

import dagster as dg

from pla_dagster.contract.dbt_consumers import DbtConsumer, name_problems
from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InfrastructureError, InvalidError, PlaError
from pla_dagster.orchestration.assets import hush_unevaluated_checks, stopping
from pla_dagster.orchestration.dead_runs import process_tag
from pla_dagster.orchestration.load_options import LOAD
from pla_dagster.orchestration.names import asset_key, op_name, slug
from pla_dagster.orchestration.placeholders import placeholder
from pla_dagster.orchestration.steps import progress_to
from pla_dagster.zones.dbt.launch import manifest_of
from pla_dagster.zones.protocol import LoadOptions, Report

if TYPE_CHECKING:
    from pla_dagster.zones.dbt.step import Result

Build = Callable[[Project, DbtConsumer, LoadOptions], "Result"]
Event = dg.MaterializeResult[None] | dg.AssetCheckResult


def build_consumer(project: Project, consumer: DbtConsumer, options: LoadOptions) -> "Result":
    # The code server only describes assets, and needs neither Arrow nor Delta.
    from pla_dagster.zones.dbt.step import run_consumer
    from pla_dagster.zones.health import noting

    build = partial(run_consumer, project, consumer, is_forced=options.rebuild)
    return noting(project, consumer.name, "dbt", build, lambda result: result.summary)


def _metadata(model: Report, spec: dg.AssetSpec | None) -> dict[str, Any]:
    declared = spec.metadata.get("dagster/column_schema") if spec else None
    descriptions = {column.name.lower(): column.description for column in (declared.columns if declared else ())}
    columns = [
        dg.TableColumn(
            column.name,
            column.type or "",
            descriptions.get(column.name.lower()) or None,
            tags={"classification": column.classification},
        )
        for column in model.columns
    ]
    own = {"dagster/row_count": model.row_count, "dagster/column_schema": dg.TableSchema(columns)}
    return {"outcome": model.outcome, **model.facts, **own}


def _events(context: dg.AssetExecutionContext, result: "Result") -> Iterator[Event]:
    """Only once dbt has ended: until its last test has passed, no model is published."""
    specs = context.assets_def.specs_by_key
    reports = {asset_key(ref): model for ref, model in result.models.items()}
    order = TopologicalSorter({key: [dep.asset_key for dep in spec.deps] for key, spec in specs.items()})
    for key in (key for key in order.static_order() if key in reports and key in context.selected_asset_keys):
        model = reports.pop(key)
        version = dg.DataVersion(str(model.version))
        yield dg.MaterializeResult(asset_key=key, metadata=_metadata(model, specs[key]), data_version=version)
    for key, model in reports.items():
        # The project is built as a whole, whatever was selected.
        if model.outcome == "written":
            context.log_event(dg.AssetMaterialization(key, model.message, _metadata(model, specs.get(key))))
    for check in context.assets_def.check_specs:
        tested = result.tests.get(check.metadata["dagster_dbt/unique_id"])
        if tested is None:
            hush_unevaluated_checks()
        elif check.key in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(
                asset_key=check.asset_key,
                check_name=check.name,
                passed=tested.status == "pass",
                severity=dg.AssetCheckSeverity.ERROR if tested.status == "fail" else dg.AssetCheckSeverity.WARN,
                metadata={"failing_rows": tested.failures},
            )


def _check_models(project: Project, manifest: Mapping[str, Any], taken: Collection[dg.AssetKey]) -> None:
    """Two assets with one key would keep the whole location from loading."""
    files = {
        TableRef(node["schema"], node["alias"]): node["original_file_path"]
        for node in manifest["nodes"].values()
        if node["resource_type"] in ("model", "seed", "snapshot") and node["config"]["materialized"] != "ephemeral"
    }
    problems = name_problems(project.settings.project, files)
    problems |= {ref: f"another consumer has a model {ref}" for ref in files if asset_key(ref) in taken}
    if problems or not files:
        raise InvalidError("\n".join(f"{files[ref]}: {why}" for ref, why in problems.items()) or "it has no model")


def consumer_assets(
    project: Project,
    consumer: DbtConsumer,
    retry_waits: Sequence[float],
    build: Build = build_consumer,
    taken: Collection[dg.AssetKey] = (),
) -> dg.AssetsDefinition:
    """Raises a PlaError if dbt is absent or cannot parse the project."""
    manifest = manifest_of(project.settings, consumer)
    _check_models(project, manifest, taken)
    from pla_dagster.orchestration.dbt_specs import as_assets

    def run(context: dg.AssetExecutionContext) -> Iterator[Event]:
        context.instance.add_run_tags(context.run.run_id, process_tag(context.run.run_id))
        result: Result | Exception
        try:
            with progress_to(context.log):
                result = build(project, consumer, context.resources.load)
        except (InfrastructureError, InvalidError) as error:
            result = stopping(context, error, retry_waits)
        if isinstance(result, Exception):
            raise result
        for warning in result.summary.warnings:
            context.log.warning(warning)
        context.log.info(result.log or result.summary.message)
        yield from _events(context, result)
        if result.summary.outcome == "failed":
            raise dg.Failure(result.summary.message, metadata={"failure": "violated contract"}, allow_retries=False)

    try:
        return as_assets(project, consumer, manifest, op_name(TableRef("dbt", consumer.name)), {LOAD}, run)
    except dg.DagsterError as error:
        raise InvalidError(f"dagster-dbt cannot load it: {error}") from None


def _stand_in(project: Project, name: str, files: Sequence[str], errors: Iterable[object]) -> dg.AssetsDefinition:
    text, headline = "\n".join(map(str, errors)), f"INVALID DBT CONSUMER: {', '.join(files)}"
    logging.getLogger("pla").error("%s\n%s", headline, text)
    return placeholder(project, TableRef("dbt", name), [], files, headline, text)


def all_consumer_assets(
    project: Project, retry_waits: Sequence[float]
) -> tuple[dict[str, dg.AssetsDefinition], list[dg.AssetsDefinition]]:
    """By consumer, those that load; and one asset for each of the others, which says why."""
    loaded: dict[str, dg.AssetsDefinition] = {}
    broken = {slug(each.name): ([each.file], list[object](each.errors)) for each in project.invalid_consumers}
    for name, consumer in project.dbt_consumers.items():
        taken = {key for assets in loaded.values() for key in assets.keys}
        try:
            loaded[name] = consumer_assets(project, consumer, retry_waits, taken=taken)
        except (PlaError, OSError) as error:
            broken[name] = [consumer.file], [error]
    return loaded, [_stand_in(project, name, files, errors) for name, (files, errors) in broken.items()]
