import shutil
import socket
import uuid
from decimal import Decimal
from itertools import cycle

import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import planned
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.spark import find_java
from tests.support.invariants import check_invariants
from tests.support.project import ProjectFolder


@pytest.mark.spark
def test_the_engines_take_turns_on_one_lake_in_an_awkward_folder(tmp_path):
    project = ProjectFolder(tmp_path / "Área de trabalho" / "100% {new}")
    silver = {"schema_config": {"order_by": ["seq"], "partition_by": ["town"]}}
    gold = {"sql": "select town, sum(amount) as amount, count(distinct email) as people from silver.t group by town"}
    fields = ("id int key", "seq int", "town string", "amount decimal(9,2)", "email string pii")
    project.declare("t", *fields, mode="incremental", tolerance=1, silver=silver, gold=gold)
    files = [
        ("a.csv", "1,1,São Paulo,1.5,canary\n2,1,a/b=c,2,canary\nx,,,,"),
        ("b.csv", "1,2,São Paulo,3.5,canary\n3,1,,4,canary-2"),
        ("c.csv", "2,0,late,9,canary\n4,1,São Paulo,0.25,canary\ny,,,,"),
    ]
    for engine, (name, rows) in zip(cycle(["spark", "embedded"]), files, strict=False):
        project.engine = engine
        project.deliver("t", f"id,seq,town,amount,email\n{rows}\n", name)
        project.passes("t")
    project.maintain(seconds=3600)
    expected = [("São Paulo", Decimal("3.75"), 1), ("a/b=c", 2, 1), (None, 4, 1)]
    assert project.rows("gold.t") == expected
    assert project.sql("select count(*) from silver.t") == [(4,)]
    before = sorted(map(repr, project.records("silver.t")))
    project.engine = "embedded"
    check_invariants(project)
    project.engine = "spark"
    shutil.rmtree(project.lake / "silver/t")
    project.passes("t")
    assert sorted(map(repr, project.records("silver.t"))) == before
    assert project.rows("gold.t") == expected
    assert [path.name for path in tmp_path.iterdir()] == ["Área de trabalho"]


@pytest.mark.spark
def test_a_further_name_is_in_sparks_metastore(tmp_path):
    project, schema = ProjectFolder(tmp_path / "Área", "spark"), f"shop_{uuid.uuid4().hex}"
    destination = {"destination": {"unity": {"schema_unity": schema, "table_unity": "TB_ORDERS"}}}
    project.declare("t", "id int", bronze=destination)
    project.deliver("t", "id\n7\n")
    assert project.step("t", "bronze").warnings == ()
    assert Engine(project.settings).spark.table(f"{schema}.TB_ORDERS").first()["id"] == "7"
    project.lake = tmp_path / "another"
    assert "is another table" in project.step("t", "bronze").warnings[0]


@pytest.mark.spark
def test_a_table_that_spark_wrote_with_deletion_vectors_and_a_renamed_column_is_a_source(folder):
    folder.engine, location = "spark", folder.root / "source"
    features = "'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name'"
    for statement in (
        f"CREATE TABLE {{}} USING delta TBLPROPERTIES ({features}) AS SELECT id, id * 2 AS old FROM range(0, 4, 1, 1)",
        "DELETE FROM {} WHERE id = 1",
        "ALTER TABLE {} RENAME COLUMN old TO twice",
    ):
        Engine(folder.settings).spark.sql(statement.format(f"delta.`{location}`")).collect()
    assert list(location.rglob("deletion_vector*"))
    folder.engine = "embedded"
    folder.declare("t", "id int", "twice int", fmt="delta", source={"path": "source"})
    folder.passes("t")
    assert folder.rows("gold.t") == [(0, 0), (2, 4), (3, 6)]


def test_a_missing_java_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InvalidError, match=r"none was found; install Java 17.*PLA_ENGINE=embedded"):
        find_java()
    (tmp_path / "java").write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(InvalidError, match="is older; install Java 17"):
        find_java()


def test_an_absent_connect_server_is_named_without_its_token(folder):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        folder.engine = f"sc://{address}/;x-secret=hush"
        with pytest.raises(InfrastructureError) as raised:
            folder.sql("select 1")
    assert str(raised.value) == f"no Spark Connect server answers at {address}"


def test_a_pinned_version_opens_after_a_later_checkpoint(embedded, monkeypatch):
    embedded.declare("t", "id int key", mode="incremental")
    versions = []
    for number in range(4):
        embedded.deliver("t", f"id\n{number}\n", f"{number}.csv")
        versions.append(embedded.passes("t", "copper")["copper"].version)
    embedded.delta("copper.t").create_checkpoint()
    engine = Engine(embedded.settings)

    def refuse(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Lake, "remove_file", refuse)
        with pytest.raises(InfrastructureError, match="a write has moved its log on; try again"):
            planned("the query", lambda: engine.read(str(embedded.lake / "copper/t"), versions[2]))
    assert [engine.read(str(embedded.lake / "copper/t"), version).count() for version in versions] == [1, 2, 3, 4]
