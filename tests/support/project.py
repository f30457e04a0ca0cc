"""A project folder that a test writes contracts and files into, and runs without Dagster."""

import textwrap
from datetime import timedelta
from graphlib import TopologicalSorter

import yaml

from pla_dagster.contract.project import load_project
from pla_dagster.contract.settings import load_settings
from pla_dagster.contract.table import ZONES, TableRef


def _field(written):
    """A mapping, or `name type [key] [required] [unique] [classification]`."""
    if isinstance(written, dict):
        return written
    name, datatype, *words = written.split()
    meanings = {"key": {"primary_key": True}, "required": {"nullable": False}, "unique": {"unique": True}}
    field = {"field": name, "type": datatype}
    for word in words:
        field |= meanings.get(word, {"classification": word})
    return field


def contract(name, *fields, mode="full", fmt="csv", source=None, bronze=None, silver=None, gold=None, **copper):
    config = (
        {"path": f"data/{name}/*", **(source or {})} if fmt in ("csv", "json", "jsonl", "parquet", "xlsx") else source
    )
    return {
        "metadata": {
            "table_description": f"The {name} of a test",
            "table_source_owner": "source-team",
            "table_datalake_owner": "lake-team",
            "ingestion_mode": mode,
        },
        "ingestion": {
            "bronze": {"source": {"dev": {"format": fmt, "dynamic_configs": config}}, **(bronze or {})},
            "copper": {"schema": [_field(field) for field in fields], **copper},
            "silver": silver or {},
            "gold": gold or {},
        },
    }


class ProjectFolder:
    def __init__(self, root, engine="embedded"):
        self.root, self.engine, self.env = root, engine, "dev"
        self.lake = root / ".lake" / "dev"
        self.reports = []
        (root / "contracts").mkdir(parents=True, exist_ok=True)

    @property
    def settings(self):
        return load_settings(self.root, self.env, self.engine, str(self.lake))

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def write_contract(self, name, content, domain="test"):
        text = textwrap.dedent(content) if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        return self.write(f"contracts/tables/{domain}/{name}.yaml", text)

    def declare(self, name, *fields, **options):
        """Writes a contract that reads data/<name>/*."""
        return self.write_contract(name, contract(name, *fields, **options))

    def declare_postgres(self, name, *fields, cursor=None, lookback=None, source=None, **options):
        """Writes a contract that reads the table of that name in the test's database."""
        source = {"url": "${TEST_DB_URL}", "table": name, **(source or {})}
        bronze = {"filter": {"column": cursor, **({"lookback": lookback} if lookback else {})}} if cursor else {}
        mode = "incremental" if cursor else "full"
        return self.declare(name, *fields, fmt="postgres", source=source, mode=mode, bronze=bronze, **options)

    def declare_stream(self, name, *fields, **options):
        """Writes a streaming contract: of the JSON Lines in data/<name>/, unless `fmt` is pubsub."""
        content = contract(name, *fields, mode="incremental", **{"fmt": "jsonl", **options})
        content["metadata"]["ingestion_type"] = "streaming"
        return self.write_contract(name, content)

    def consume(self, name, table, domain="finance", silver=None, gold=None, top=None, **consumes):
        """Writes an orchestrated consumer of copper.<table>."""
        zones = {"consumes": {"table": f"copper.{table}", **consumes}, "silver": silver or {}, "gold": gold or {}}
        metadata = {"table_description": f"The {name} of a test", "table_datalake_owner": f"{domain}-team"}
        return self.write_contract(name, {"metadata": metadata, **(top or {}), "ingestion": zones}, domain)

    def deliver(self, name, content, file="a.csv"):
        return self.write(f"data/{name}/{file}", content)

    def load(self, *names):
        return load_project(self.settings, names)

    def in_force(self):
        from pla_dagster.zones.in_force import in_force

        return in_force(self.load())

    def catalog(self, **entries):
        return self.write("contracts/catalog.yaml", yaml.safe_dump({"fields": entries}, sort_keys=False))

    def library(self, **rules):
        return self.write("contracts/rules.yaml", yaml.safe_dump({"rules": rules}, sort_keys=False))

    def platform(self, **keys):
        return self.write("contracts/platform.yaml", yaml.safe_dump(keys, sort_keys=False))

    def problems(self):
        return [str(problem) for problem in self.load().problems]

    def step(self, name, zone, **options):
        from pla_dagster.lake.engine import Engine
        from pla_dagster.orchestration.bigquery import bigquery_client
        from pla_dagster.zones.chain import run_zone
        from pla_dagster.zones.protocol import LoadOptions

        project = self.load()
        assert name in project.tables, self.problems()
        engine = Engine(project.settings)
        self.reports.append(run_zone(project, name, zone, LoadOptions(**options), engine, bigquery_client))
        return self.reports[-1]

    def run(self, name, through="gold", **options):
        """The chain's reports by zone, as far as its first failure."""
        reports = {}
        table = self.load(name).tables.get(name)
        zones = table.zones if table else ZONES
        for zone in zones[: zones.index(through) + 1]:
            reports[zone] = self.step(name, zone, **options)
            if reports[zone].outcome == "failed":
                break
        return reports

    def passes(self, name, through="gold", **options):
        reports = self.run(name, through, **options)
        assert [report.message for report in reports.values() if report.outcome == "failed"] == []
        return reports

    def fails(self, name, **options):
        """The report of the step that failed."""
        report = list(self.run(name, **options).values())[-1]
        assert report.outcome == "failed", report
        return report

    def run_all(self):
        tables = self.load().tables
        graph = {name: table.needs for name, table in tables.items()}
        return {name: self.passes(name) for name in TopologicalSorter(graph).static_order()}

    def sql(self, query):
        """Through the engine."""
        from pla_dagster.lake.engine import Engine
        from pla_dagster.zones.query import run_query

        result = run_query(self.settings, self.in_force().tables, query, Engine(self.settings))
        return list(zip(*(column.to_pylist() for column in result.columns), strict=True))

    def record(self, name):
        from pla_dagster.lake.layout import Lake
        from pla_dagster.lake.record import Record

        return Record(Lake(str(self.lake)), name)

    def delta(self, table):
        """The recorded version, through delta-rs: a reader that is not the engine which wrote it."""
        from pla_dagster.lake import delta
        from pla_dagster.lake.layout import Lake

        ref = TableRef(*table.split(".")).target
        version = None if ref.name[0] == "_" else self.record(ref.name).current(ref.zone).version
        return delta.open_table(Lake(str(self.lake)).table(ref), version)

    def records(self, table):
        from pla_dagster.lake import delta

        return delta.query(self.delta(table)).to_pylist()

    def rows(self, table, *columns):
        """Sorted tuples of these columns, or of all but the technical ones."""
        rows = [
            tuple(record[name] for name in columns or [name for name in record if name[0] != "_"])
            for record in self.records(table)
        ]
        return sorted(rows, key=lambda row: [(value is None, value if value is not None else 0) for value in row])

    def column(self, table, name):
        """In order of arrival."""
        records = sorted(
            self.records(table), key=lambda record: (record["_batch"], record["_piece"], record["_position"])
        )
        return [record[name] for record in records]

    def ledger(self, *columns):
        return self.rows("copper._contract_metadata", "run_seq", *columns)

    def trail(self, name, *columns):
        """In order of detection."""
        records = sorted(self.records(f"deletes.{name}"), key=lambda record: record["_id"])
        return [tuple(record[column] for column in columns) for record in records]

    def decide(self, name, status, *ids):
        from pla_dagster.zones.deletes.operations import decide

        return decide(self.settings, self.load().tables[name], ids, status, "ana")

    def get_past(self, name, action, *batches, every=False):
        """An operator's `publish`, `replay`, `discard` or `restore`, without the run that follows it."""
        from pla_dagster.lake.engine import Engine
        from pla_dagster.zones import quarantine
        from pla_dagster.zones.in_force import request_for

        chosen = {"numbers": batches, "every": every} if action == "discard" else {}
        chosen = {"numbers": batches} if action == "restore" else chosen
        request = request_for(self.load(), name)
        return getattr(quarantine, action)(request, Engine(self.settings), "ana", "agreed with billing", **chosen)

    def erase(self, name, *keys, action="erase"):
        """By table, the lines of the receipt."""
        from pla_dagster.lake.engine import Engine
        from pla_dagster.zones.erasure import command

        project, by = self.load(), () if action == "dry_run" else ("ana",)
        lines = getattr(command, action)(project, project.tables[name], keys, *by, Engine(project.settings))
        return {line.table: line for line in lines or ()}

    def maintain(self, seconds=0):
        from pla_dagster.lake.engine import Engine
        from pla_dagster.zones.upkeep import maintain

        project = self.load()
        result = maintain(project, list(project.tables), timedelta(seconds=seconds), Engine(project.settings))
        assert result.failures == {}
        return result
