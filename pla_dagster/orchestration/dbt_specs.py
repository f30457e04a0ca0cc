"""Has dagster-dbt describe a dbt project in the lake's own names."""

from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings, DbtProject, dbt_assets

from pla_dagster.contract.dbt_consumers import DbtConsumer
from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef
from pla_dagster.orchestration.names import asset_key, owner, slug
from pla_dagster.orchestration.specs import file_link


class _Translator(DagsterDbtTranslator):
    def __init__(self, project: Project, consumer: DbtConsumer) -> None:
        # Copper's assets carry the contract's metadata, and the sources would only repeat it.
        super().__init__(DagsterDbtTranslatorSettings(enable_source_metadata=False))
        self._project, self._consumer = project, consumer

    def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> dg.AssetKey:
        node = dbt_resource_props
        return asset_key(TableRef(node.get("schema", "dbt"), node.get("identifier") or node.get("alias", node["name"])))

    def get_asset_spec(self, manifest: Mapping[str, Any], unique_id: str, project: DbtProject | None) -> dg.AssetSpec:
        spec, node = super().get_asset_spec(manifest, unique_id, project), self.get_resource_props(manifest, unique_id)
        consumer = self._consumer
        sources = (dep.asset_key.path[-1] for dep in spec.deps if dep.asset_key.path[0] == "copper")
        deleting = [asset_key(ref) for ref in self._project.deleting(sources)]
        is_own = node["package_name"] == manifest["metadata"]["project_name"]
        code = [str(consumer.directory / node["original_file_path"])] * is_own
        return spec.merge_attributes(
            deps=deleting,
            metadata={"contract": consumer.file, **file_link(self._project.settings.project, *code, consumer.file)},
        ).replace_attributes(
            group_name=slug(consumer.name),
            owners=[owner(consumer.owner)],
            kinds={spec.key.path[0], "dbt", "deltalake"},
        )


def as_assets(
    project: Project,
    consumer: DbtConsumer,
    manifest: Mapping[str, Any],
    name: str,
    resources: set[str],
    run: Callable[..., Any],
) -> dg.AssetsDefinition:
    return dbt_assets(
        manifest=manifest,
        name=name,
        dagster_dbt_translator=_Translator(project, consumer),
        required_resource_keys=resources,
        pool=consumer.name,
    )(run)
