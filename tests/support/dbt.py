"""A dbt consumer in a test's project, and real dbt on it."""

import contextlib
import logging
import os
from unittest import mock

import yaml

from pla_dagster.lake import domain_metadata
from pla_dagster.lake.layout import Lake

ORDERS = "{{ source('copper', 'orders') }}"


class Domain:
    def __init__(self, folder, name, directory):
        self.folder, self.name, self.directory = folder, name, directory

    def dbt(self, *arguments):
        """In this process, which spares its start. Gives whether it succeeded, and all that it said."""
        from dbt.cli.main import dbtRunner

        said, handlers = [], list(logging.getLogger().handlers)
        runner = dbtRunner(callbacks=[lambda event: said.append(event.info.msg)])
        environment = {"PLA_ENGINE": self.folder.engine, "PLA_ENV": self.folder.env}
        with contextlib.chdir(self.directory), mock.patch.dict(os.environ, environment):
            result = runner.invoke([*arguments, "--no-use-colors", "--log-level", "none"])
        logging.getLogger().handlers[:] = handlers
        return result.success, "\n".join(said)

    def builds(self, *arguments):
        succeeded, said = self.dbt("build", *arguments)
        assert succeeded, said
        return said

    def fails(self, *arguments):
        succeeded, said = self.dbt("build", *arguments)
        assert not succeeded, said
        return said

    def rows(self, table):
        """As `pla sql` reads them."""
        return sorted(self.folder.sql(f"select * from {table}"))

    @property
    def processed(self):
        rows = domain_metadata.read(Lake(str(self.folder.lake)), self.name)
        return {row["source_table"]: row["last_processed_seq"] for row in rows}

    @property
    def waiting(self):
        from pla_dagster.zones.dbt.state import waiting_work

        project = self.folder.load(self.name)
        return waiting_work(project, project.dbt_consumers[self.name])


class Consumer(Domain):
    """One that the test writes."""

    def __init__(self, folder, name="shop", *consumes, **keys):
        super().__init__(folder, name, folder.root / name)
        self.declare(*consumes, **keys)
        models = {"+materialized": "table", "gold": {"+schema": "gold"}}
        flags = {"send_anonymous_usage_stats": False}
        self.write("dbt_project.yml", {"name": name, "profile": "lake", "flags": flags, "models": {name: models}})
        self.write("profiles.yml", {"lake": {"target": "lake", "outputs": {"lake": {"type": "pla"}}}})

    def declare(self, *consumes, **keys):
        content = {
            "owner": f"{self.name}-team",
            "consumes": list(consumes) or [{"table": "copper.orders"}],
            "dbt": {"project_dir": self.name},
        }
        self.folder.write(f"contracts/consumers/{self.name}.yaml", yaml.safe_dump(content | keys, sort_keys=False))

    def write(self, path, content):
        return self.folder.write(
            f"{self.name}/{path}", content if isinstance(content, str) else yaml.safe_dump(content)
        )

    def model(self, table, sql):
        return self.write(f"models/{table.replace('.', '/')}.sql", sql)

    def write_sources(self):
        from pla_dagster.contract.dbt_files import write_sources

        project = self.folder.load(self.name)
        write_sources(project.dbt_consumers[self.name], project.tables)
        return self


def declare_orders(folder, email="pii", **options):
    fields = ("id int key", "amount int", f"email string {email}", "op string")
    deletes = {"detect": "flag", "column": "op", "values": ["D"], "max_share": "100%"}
    options = {"version": "1.0.0", **options}
    folder.declare("orders", *fields, mode="incremental", silver={"deletes": deletes}, **options)


def deliver(folder, file, *rows):
    folder.deliver("orders", "\n".join(["id,amount,email,op", *rows]), f"{file}.csv")


def shop(folder, name="shop", **options):
    """One PASSED run of orders, and a consumer with a Silver, a Gold and a test that no amount is 666."""
    if not (folder.root / "data").exists():
        declare_orders(folder, **options)
        deliver(folder, "a", "1,10,ana.canary@example.test,I", "2,20,bo.canary@example.test,I")
        folder.passes("orders", "silver")
    consumer = Consumer(folder, name, {"table": "copper.orders", "version": "1.0.0"}).write_sources()
    consumer.model(f"silver.{name}_orders", f"select id, amount, email from {ORDERS}")
    consumer.model(f"gold.{name}_total", f"select sum(amount) as total from {{{{ ref('{name}_orders') }}}}")
    consumer.write("tests/no_beast.sql", f"select id from {{{{ ref('{name}_orders') }}}} where amount = 666")
    return consumer
