"""Finds the contract files, and loads one with all the checks that need no other contract."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pla_dagster.contract.document import Document, read_document
from pla_dagster.contract.field_checks import check_fields
from pla_dagster.contract.ingestion_checks import check_ingestion
from pla_dagster.contract.models import Boundary, Contract
from pla_dagster.contract.names import column_name, did_you_mean
from pla_dagster.contract.problems import Finding, KeyPath, Problem
from pla_dagster.contract.resolve import NamedBoundary, resolve
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.structure import parse
from pla_dagster.contract.table import Table

TABLES = "contracts/tables"
BOUNDARIES = "contracts/boundaries"
COPPER: KeyPath = ("ingestion", "copper")


@dataclass
class Loaded:
    name: str
    document: Document
    table: Table | None = None
    """Present whenever the file could be resolved, even with errors."""
    boundary_file: str | None = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.document.problems if problem.severity == "error"]

    def report(self, finding: Finding) -> None:
        self.document.report(finding)


def yaml_files(project: Path, folder: str) -> list[str]:
    """Relative to the project, in a stable order."""
    files = []
    for directory, subfolders, names in os.walk(project / folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        prefix = Path(directory).relative_to(project).as_posix()
        files += [f"{prefix}/{n}" for n in names if n.lower().endswith((".yaml", ".yml")) and not n.startswith(".")]
    return sorted(files)


def contract_name(file: str) -> str:
    return file.rpartition("/")[2].rpartition(".")[0]


def load_boundary(project: Path, file: str) -> tuple[Document, NamedBoundary | None]:
    document = read_document(project / file, file)
    if document.content is None:
        return document, None
    if not isinstance(document.content, dict) or len(document.content) != 1:
        document.problems.append(Problem(file, 1, "a stand-alone contract has one top key: its name"))
        return document, None
    name = next(iter(document.content))
    terms = parse(Boundary, document, root=(name,))
    if terms is None:
        return document, None
    document.report(*check_fields(terms.columns, (name, "schema")))
    return document, NamedBoundary(name, file, terms)


def _attach_boundary(project: Path, contract: Contract, loaded: Loaded) -> NamedBoundary | None:
    copper = contract.ingestion.copper
    for key in sorted(copper.model_fields_set - {"contract", "destination"}):
        key = "schema" if key == "columns" else key
        loaded.report(Finding((*COPPER, key), f"with `contract`, '{key}' belongs in the stand-alone file"))
    folders = (".", BOUNDARIES, "contracts", loaded.document.file.rpartition("/")[0])
    candidates = [os.path.normpath(Path(folder, copper.contract or "")) for folder in folders]
    loaded.boundary_file = next((Path(c).as_posix() for c in candidates if os.path.isfile(project / c)), None)  # noqa: PTH113 (never raises)
    if loaded.boundary_file is None:
        hint = did_you_mean(f"{BOUNDARIES}/{Path(copper.contract or '').name}", yaml_files(project, BOUNDARIES))
        loaded.report(Finding((*COPPER, "contract"), f"no file '{copper.contract}'{hint}"))
        return None
    document, boundary = load_boundary(project, loaded.boundary_file)
    unity = copper.destination.unity
    names = [f"copper.{loaded.name}", *([f"{unity.schema_unity}.{unity.table_unity}"] if unity else [])]
    if boundary and boundary.terms.dataset.name.lower() not in [name.lower() for name in names]:
        message = f"dataset.name must be '{names[0]}', the table of {loaded.document.file}"
        document.report(Finding((boundary.name, "dataset", "name"), message))
    loaded.document.problems += document.problems
    return boundary


def load_contract(settings: Settings, file: str) -> Loaded:
    loaded = Loaded(contract_name(file), read_document(settings.project / file, file))
    if not re.fullmatch(r"[a-z](?!.*__)[a-z0-9_]{0,99}", loaded.name):
        plain = re.sub(r"^(?=[^a-z])", "t_", column_name(loaded.name))
        rule = "lower-case letters, digits and single '_', starting with a letter"
        loaded.report(Finding((), f"the file's name is the table's, and must be {rule}: rename it {plain}.yaml"))
    contract = None if loaded.document.content is None else parse(Contract, loaded.document)
    if contract is None:
        return loaded
    copper = contract.ingestion.copper
    findings = [*check_ingestion(contract, settings.environments), *check_fields(copper.columns, (*COPPER, "schema"))]
    boundary = _attach_boundary(settings.project, contract, loaded) if copper.contract else None
    if boundary or not copper.contract:
        loaded.table = resolve(contract, file, settings.env, boundary, findings)
    loaded.document.report(*findings)
    return loaded
