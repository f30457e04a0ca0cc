"""Reads the two files that every contract draws on: the catalog and the rule library."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pla_dagster.contract.authority_models import CatalogFile, Library, RuleDefinition
from pla_dagster.contract.catalog import CATALOG_FILE, Catalog
from pla_dagster.contract.document import Document, read_optional
from pla_dagster.contract.library import RULES_FILE, check_library
from pla_dagster.contract.problems import Finding
from pla_dagster.contract.structure import parse


@dataclass(frozen=True)
class Authorities:
    catalog: Catalog
    rules: Mapping[str, RuleDefinition]
    catalog_document: Document
    rules_document: Document

    def as_written(self, entries: set[str], rules: set[str]) -> dict[str, Any]:
        """The two files, cut down to what one contract uses."""

        def part(document: Document, key: str, names: set[str]) -> dict[str, Any]:
            content = document.content.get(key) if isinstance(document.content, dict) else None
            return {
                key: {name: content[name] for name in sorted(names) if isinstance(content, dict) and name in content}
            }

        return {
            "catalog": part(self.catalog_document, "fields", entries),
            "rules": part(self.rules_document, "rules", rules),
        }


def parse_authorities(catalog_document: Document, rules_document: Document) -> Authorities:
    catalog = None if catalog_document.content is None else parse(CatalogFile, catalog_document)
    library = None if rules_document.content is None else parse(Library, rules_document)
    rules = library.rules if library else {}
    rules_document.report(*check_library(rules))
    return Authorities(Catalog(catalog.fields if catalog else {}), rules, catalog_document, rules_document)


def _read(project: Path, file: str, top_key: str) -> Document:
    document = read_optional(project, file, if_empty=f"remove it, or write `{top_key}: {{}}`")
    for name in document.keys_without_value((top_key,)):
        document.report(Finding((top_key, name), f"'{name}' says nothing; is the line below it indented?", "warning"))
    return document


def load_authorities(project: Path) -> Authorities:
    return parse_authorities(_read(project, CATALOG_FILE, "fields"), _read(project, RULES_FILE, "rules"))
