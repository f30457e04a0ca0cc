"""The lake's root on gs://."""

import json
import random
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pla_dagster.cli.main import main
from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake import delta
from pla_dagster.lake.layout import Lake, open_lake
from pla_dagster.lake.schemas import from_arrow
from tests.support.invariants import check_invariants
from tests.support.project import ProjectFolder

EXPORTED = {"destination": {"format": "parquet"}}


@pytest.fixture
def remote(folder, bucket):
    """An empty project on the embedded engine, with its lake in the bucket."""
    folder.lake = f"{bucket.url}/lake"
    return folder


def exported(project, table):
    """As a reader that knows nothing of pla would find it."""
    lake = Lake(project.lake)
    mark, *files = lake.files(f"{project.lake}/exports/{table}")
    assert mark.endswith("/_SUCCESS")
    tables = [pq.ParquetFile(lake.open(file)).read() for file in files]
    assert tables
    return [row for table in tables for row in table.to_pylist()]


def copy_to_disk(project):
    copy, lake = ProjectFolder(project.root), Lake(project.lake)
    for file in lake.files(project.lake):
        copy.write(copy.lake / file.removeprefix(f"{project.lake}/"), lake.open(file).read())
    return copy


def pla(project, *arguments):
    options = ["--project", str(project.root), "--lake", project.lake, "--format", "json"]
    result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_chain_runs_from_a_bucket_into_a_bucket(remote, bucket, engine):
    silver = {"schema_config": {"order_by": ["seq"], "partition_by": ["town"]}}
    gold = {"sql": "select town, sum(amount) as amount from silver.t group by town", **EXPORTED}
    fields = ("id int key", "seq int", "town string", "amount decimal(9,2)", "email string pii")
    options = {"source": {"path": f"{bucket.url}/in/*.csv"}, "bronze": EXPORTED, "silver": silver, "gold": gold}
    remote.declare("t", *fields, mode="incremental", tolerance=1, **options)
    bucket.put("in/a.csv", "id,seq,town,amount,email\n1,1,São Paulo,1.5,canary\n2,1,a/b=c,2,canary\n")
    remote.passes("t")
    bucket.put("in/b.csv", "id,seq,town,amount,email\n1,2,São Paulo,3.5,canary\n3,1,,4,canary\nx,,,,\n")
    arguments = ["run", "--project", str(remote.root), "--lake", remote.lake]
    if engine == "embedded":
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    else:
        # The Spark that other tests share has started without the connector.
        subprocess.run([sys.executable, "-m", "pla_dagster.cli", *arguments, "--engine", engine], check=True)

    totals = {"São Paulo": Decimal("3.5"), "a/b=c": 2, None: 4}
    assert {row["town"]: Decimal(row["amount"]) for row in pla(remote, "sql", "select * from gold.t")} == totals
    (status,) = pla(remote, "status")
    assert [status[key] for key in ("verdict", "bronze", "quarantine", "silver")] == ["PASSED", 5, 1, 3]
    assert {row["town"]: row["amount"] for row in exported(remote, "gold/t")} == totals
    assert sorted(row["id"] for row in exported(remote, "bronze/t")) == ["1", "1", "2", "3", "x"]
    before = bucket.generations()
    assert {report.outcome for report in remote.run("t").values()} == {"unchanged"}
    assert bucket.generations() == before
    assert not [name for name in bucket.names("lake/_pla/") if name.startswith(("locks/", "staging/t/gold/part"))]
    assert not (remote.root / ".lake").exists()
    check_invariants(copy_to_disk(remote))


def test_an_outage_leaves_a_write_and_an_export_that_the_next_run_mends(remote, bucket, impatient):
    remote.declare("t", "id int", mode="incremental", bronze=EXPORTED)
    remote.deliver("t", "id\n1\n")
    remote.passes("t", "bronze")
    remote.deliver("t", "id\n2\n", "b.csv")
    bucket.fail("^PUT .*/commits/t/_delta_log/", 403)
    with pytest.raises(InfrastructureError):
        remote.step("t", "bronze")
    bucket.mend()
    assert delta.row_count(delta.open_table(f"{remote.lake}/bronze/t")) == 2
    assert remote.record("t").current("bronze").row_count == 1
    bucket.fail("^POST .*_SUCCESS", 403)
    with pytest.raises(InfrastructureError):
        remote.step("t", "bronze")
    bucket.mend()
    assert "_SUCCESS" not in bucket.names("lake/exports/bronze/t/")
    remote.passes("t", "bronze")
    assert sorted(remote.sql("select id from bronze.t")) == [("1",), ("2",)]
    assert sorted(row["id"] for row in exported(remote, "bronze/t")) == ["1", "2"]


def test_no_client_takes_a_refusal_for_a_verdict_or_a_missing_table(remote, bucket, impatient):
    remote.declare("t", "id int", gold={"sql": "select id from silver.t where id % 2 = 0", **EXPORTED})
    remote.deliver("t", "id\n1\n2\n")
    remote.passes("t", "silver")
    commits = remote.record("t").commits
    denied, down = "access was denied; check the account's roles on the bucket", "Cloud Storage is down or too slow"
    # The JSON API, which Google's client uses, has another prefix.
    get, put = (f"^{method} /{bucket.name}.*lake" for method in ("GET", "PUT"))
    for fault, failure in [
        ({"pattern": "", "status": 403}, f"read {remote.lake}/_pla/format.json: {denied}"),
        ({"pattern": f"{get}/_pla/commits", "status": 503}, f"read {remote.lake}/_pla/commits/t: {down}"),
        ({"pattern": f"{get}/silver/t/_delta_log", "status": 403}, f"read {remote.lake}/silver/t: {denied}"),
        ({"pattern": f"{get}/silver/t/part", "status": 403}, f"write {remote.lake}/gold/t: {denied}"),
        ({"pattern": f"{put}/gold/t/_delta_log", "status": 403}, f"write {remote.lake}/gold/t: {denied}"),
        ({"pattern": f"{put}/gold/t/_delta_log", "status": 403, "spare": 1}, f"write {remote.lake}/gold/t: {denied}"),
        ({"pattern": f"{put}/gold/t/part", "status": 503}, f"write {remote.lake}/gold/t: {down}"),
    ]:
        bucket.fail(**fault)
        with pytest.raises(InfrastructureError) as raised:
            remote.step("t", "gold")
        bucket.mend()
        assert str(raised.value) == f"cannot {failure}"
        assert remote.record("t").commits == commits
    remote.deliver("t", "id\n1\n")
    remote.passes("t")
    assert exported(remote, "gold/t") == []


def test_files_are_listed_opened_and_removed_by_folder(bucket):
    lake = open_lake(f"{bucket.url}/", create=True)
    names = ["a/.hidden", "a/town=S%C3%A3o ?#/x", *(f"a/_delta_log/{n:02}" for n in range(25))]
    for name in [*names, "a/", "a/empty/", "ab/kept"]:
        bucket.put(name, name)
    assert lake.files(f"{lake.root}/a") == sorted(f"{bucket.url}/{name}" for name in names)
    with lake.open(f"{lake.root}/{names[1]}") as stream:
        assert (stream.seek(-2, 2), stream.read()) == (len(names[1]) - 2, b"/x")
    for _ in range(2):
        lake.remove_file(f"{lake.root}/{names[1]}")
    with pytest.raises(InfrastructureError, match="does not exist"):
        lake.open(f"{lake.root}/{names[1]}")
    assert [lake.holds_files(f"{lake.root}/{folder}") for folder in ("a", "a/empty")] == [True, False]
    lake.remove(f"{lake.root}/a")
    assert bucket.names() == ["_pla/format.json", "ab/kept"]


def test_a_large_table_is_written_compacted_and_vacuumed(bucket):
    lake, location, noise = Lake(bucket.url), f"{bucket.url}/t", random.Random(0)
    # Above the size from which delta-rs uploads a file in parts.
    rows = pa.table({"id": range(12), "noise": [noise.randbytes(1 << 20) for _ in range(12)]})
    table = delta.create(location, from_arrow(rows.schema))
    delta.append_rows(table, rows)
    delta.append_rows(table, rows.slice(0, 2))
    table.delete("id = 0")
    table.optimize.compact()
    table.create_checkpoint()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    (file,) = [file for file in lake.files(location) if "_delta_log" not in file]
    kept = pa.concat_tables([rows.slice(1, 1), rows.slice(1)]).to_pylist()
    assert sorted(pq.ParquetFile(lake.open(file)).read().to_pylist(), key=lambda row: row["id"]) == kept
    assert delta.row_count(delta.open_table(location)) == 12


def test_the_first_writer_settles_a_file_though_the_second_saw_none(bucket):
    lake = Lake(bucket.url)
    assert lake.settle("key", "first") == "first"
    bucket.fail("^GET .*_pla/key", 404, times=1)
    assert lake.settle("key", "second") == "first"


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ("gs://", "a bucket's name"),
        ("gs://Upper/lake", "a bucket's name"),
        ("gs://bucket/my lake", "only letters"),
        ("gs://bucket/a/../b", "only letters"),
        ("s3://user:canary@bucket/lake", "^s3:// is not supported; use a path on a disk, or gs://bucket/path$"),
    ],
)
def test_a_root_that_clients_would_misread_is_refused(bucket, root, message):
    with pytest.raises(InvalidError, match=message):
        open_lake(root)


def test_a_missing_bucket_is_not_an_empty_lake(remote, bucket):
    remote.declare("t", "id int")
    remote.lake = f"{bucket.url}-absent/lake"
    for arguments in (["status"], ["sql", "select * from gold.t"]):
        result = CliRunner().invoke(main, [*arguments, "--lake", remote.lake, "--project", str(remote.root)])
        assert (result.exit_code, "does not exist" in result.stderr) == (3, True)
