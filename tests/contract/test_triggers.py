import pytest

from pla_dagster.contract.triggers import checkpoint_location, interval
from tests.support.streams import declare_stream, every


def at(location):
    return {"check_point_location": location}


def location(folder, block, name="events"):
    project = folder.load()
    return checkpoint_location(project.settings, project.tables[name], block)


def test_a_checkpoint_is_the_contracts_or_else_under_the_root(folder):
    file = declare_stream(folder, "events", envs=("dev", "prd"), silver=at("marks/{env}/events/"))
    assert location(folder, "bronze") == f"{folder.lake}/_pla/checkpoints/dev/streaming_checkpoints/bronze/test/events"
    assert location(folder, "silver") == f"{folder.root}/marks/dev/events"
    folder.env = "prd"
    folder.platform(environments={"prd": {"checkpoint_root": "gs://marks/"}})
    unity = "  bronze:\n    destination: {unity: {schema_unity: raw, table_unity: tb_events}}\n"
    file.write_text(file.read_text().replace("  bronze:\n", unity))
    assert location(folder, "bronze") == "gs://marks/prd/streaming_checkpoints/bronze/raw/tb_events"


def test_bronzes_block_paces_the_pull_and_copper_and_silvers_paces_silver(folder):
    declare_stream(folder, "events", bronze=every("10 seconds"), silver=every("2min"))
    table = folder.load().tables["events"]
    assert [interval(table, zone) for zone in table.zones] == [10, 10, 120, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bronze": at("gs://marks/events"), "envs": ("dev", "prd")}, "dev and prd would share this checkpoint"),
        ({"bronze": at("marks/a"), "silver": at("./marks/b/../a/")}, "checkpoint overlaps that of"),
        ({"bronze": at("marks/a"), "silver": at("marks/a/offsets")}, "checkpoint overlaps that of"),
        ({"bronze": at("marks/{env}/.."), "envs": ("dev", "prd")}, "checkpoint overlaps that of"),
        ({"bronze": at(".lake/dev/_pla")}, "checkpoint overlaps that of"),
        ({"bronze": at("marks/{table}")}, "{env} is all that is filled in"),
        ({"bronze": at("${MARKS}/a")}, "no wildcard, variable"),
        ({"bronze": at("dbfs:/marks")}, "plain path"),
        ({"bronze": at("s3://marks/a")}, "a path on a disk, or gs://"),
        ({"silver": every("0s")}, "must be 1s or more"),
        ({"silver": {"trigger": {"available_now": False}}}, "needs a `processing_time`"),
    ],
)
def test_refusals(folder, options, message):
    declare_stream(folder, "events", **options)
    assert [each.name for each in folder.load().invalid] == ["events"]
    assert all(message in problem for problem in folder.problems()), folder.problems()


def test_two_tables_may_not_share_a_checkpoint_in_any_environment(folder):
    declare_stream(folder, "a", bronze=at("gs://marks/{env}"), envs=("dev", "prd"))
    declare_stream(folder, "b", silver=at("gs://marks/prd"), envs=("stg",))
    declare_stream(folder, "c", bronze=at("gs://marks/prd2"))
    assert list(folder.load().tables) == ["c"]
    assert "overlaps that of silver.b in stg (contracts/tables/test/b.yaml)" in folder.problems()[0]


def test_an_allowed_path_is_compared_with_its_environment_filled_in(folder):
    folder.platform(environments={"dev": {"allow": {"paths": ["data/**", "gs://marks/{env}/*"]}}})
    declare_stream(folder, "events", bronze=at("gs://marks/{env}/events"))
    assert folder.problems() == []
