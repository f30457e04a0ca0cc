"""Resolves Copper's fields and rules from what a contract writes and what it inherits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pla_dagster.contract.authorities import Authorities
from pla_dagster.contract.authority_models import RuleUse
from pla_dagster.contract.catalog import CATALOG_FILE, inherit
from pla_dagster.contract.field_checks import check_fields
from pla_dagster.contract.library import bind_rules
from pla_dagster.contract.models import CopperField, SilverColumn, Terms
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import Classification
from pla_dagster.contract.silver_columns import SCHEMA_CONFIG, fields_from_silver
from pla_dagster.contract.table import BoundRule, Field, most_sensitive


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    rules: tuple[BoundRule, ...]
    rule_names: set[str]
    """Of the library's rules that it uses."""


def _declared(terms: Terms, root: KeyPath, silver: Sequence[SilverColumn]) -> list[tuple[KeyPath, CopperField]]:
    if terms.columns:
        return [((*root, "schema", index), written) for index, written in enumerate(terms.columns)]
    return [((*SCHEMA_CONFIG, "columns", index), written) for index, written in fields_from_silver(silver)]


def _check_terms(terms: Terms, root: KeyPath) -> list[Finding]:
    findings = [
        Finding((*root, "schema", index, "nullable"), f"{written.field}: a key cannot be nullable")
        for index, written in enumerate(terms.columns)
        if written.primary_key and written.nullable
    ]
    for index, sign_off in enumerate(terms.sign_offs):
        if sign_off.consumer not in terms.consumers and sign_off.version == terms.version:
            message = f"'{sign_off.consumer}' signs off, but is not among `consumers`"
            findings.append(Finding((*root, "sign_offs", index, "consumer"), message, "warning"))
    return findings


def resolve_schema(
    table: str,
    terms: Terms,
    root: KeyPath,
    silver: Sequence[SilverColumn],
    authorities: Authorities,
    findings: list[Finding],
    at_least: Mapping[str, Classification],
) -> Schema:
    """`root` is where the terms are written. `at_least` raises fields' classes, by name."""
    declared, fields = _declared(terms, root, silver), []
    uses: list[tuple[KeyPath, RuleUse, Field | None]] = []
    findings += _check_terms(terms, root)
    if not declared:
        message = "no columns: declare `copper.schema`, or Silver's `schema_config.columns`"
        findings.append(Finding(("ingestion",), message))
    for at, written in declared:
        aliases = [] if terms.columns else [c.silver_name or "" for c in silver if c.source_name in written.source_name]
        field, inherited = inherit(written, filter(None, aliases), table, authorities.catalog, at, findings)
        if not field.type and not authorities.catalog_document.errors:
            if terms.columns:
                findings.append(Finding((*at, "type"), f"'{field.name}' needs `type`, here or in {CATALOG_FILE}"))
            elif silver[int(at[-1])].source_name:
                findings.append(Finding((*at, "datatype"), "with no `copper.schema` a column needs `datatype`"))
        raised = most_sensitive([field.classification, at_least.get(field.name, "public")])
        fields.append(field := replace(field, type=field.type or "string", classification=raised))
        uses += [(at, use, field) for use in inherited]
        uses += [((*at, "rules", index), use, field) for index, use in enumerate(written.rules)]
    if terms.columns or any(field.catalog for field in fields):
        findings += check_fields(fields, [at for at, _ in declared])
    uses += [((*root, "rules", index), use, None) for index, use in enumerate(terms.rules)]
    # What is wrong with the library would be said again for each use.
    rules = () if authorities.rules_document.errors else bind_rules(uses, fields, authorities.rules, findings)
    return Schema(tuple(fields), rules, {use.rule for _, use, _ in uses})
