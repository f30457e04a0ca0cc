import shutil
from dataclasses import replace

import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.lake.checkpoints import Checkpoint
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import Lake
from tests.support.invariants import check_invariants
from tests.support.streams import declare_stream, ids_in, send


@pytest.fixture
def checkpoint(tmp_path):
    return Checkpoint(Lake(str(tmp_path / "lake")), str(tmp_path / "marks"), "dev", "bronze.events")


@pytest.mark.parametrize("other", [{"env": "prd"}, {"table": "silver.events"}])
def test_a_checkpoint_has_one_owner_also_after_a_fresh_start(checkpoint, other):
    with checkpoint.held():
        checkpoint.reset()
    with pytest.raises(InvalidError, match=r"belongs to bronze\.events in dev"), replace(checkpoint, **other).held():
        pass


def test_a_folder_of_other_files_is_not_taken_for_a_checkpoint(checkpoint, tmp_path):
    (tmp_path / "marks" / "sources").mkdir(parents=True)
    (tmp_path / "marks" / "sources" / "orders.csv").write_text("id\n")
    with pytest.raises(InvalidError, match="holds files that are not"), checkpoint.held():
        pass


def test_one_query_at_a_time_has_a_checkpoint(checkpoint):
    with checkpoint.held() as first, checkpoint.held() as second:
        assert (first, second) == (True, False)
    with checkpoint.held() as later:
        assert later


def test_a_run_with_nothing_new_starts_no_engine(embedded, monkeypatch):
    declare_stream(embedded, "events")
    send(embedded, "events", 1)
    embedded.passes("events")
    with monkeypatch.context() as patch:
        patch.setattr(embedded, "engine", "spark")
        patch.setattr(Engine, "spark", property(lambda _: pytest.fail("an engine was started")))
        assert {report.outcome for report in embedded.passes("events").values()} == {"unchanged"}


@pytest.mark.long
@pytest.mark.spark
def test_no_state_of_the_checkpoint_and_no_change_of_engine_doubles_or_loses_a_row(folder):
    """Without a key, so that Silver would show a row that came twice."""
    stated = {"check_point_location": "my marks/{env}/bronze"}
    declare_stream(folder, "events", "id int", bronze=stated)
    bronze = folder.root / "my marks/dev/bronze"
    silver = folder.lake / "_pla/checkpoints/dev/streaming_checkpoints/silver/test/events"
    sent = []

    def run(engine):
        folder.engine = engine
        sent.append(len(sent))
        send(folder, "events", sent[-1])
        folder.passes("events", through="silver")
        assert ids_in(folder, "silver.events") == sent
        return [len(list(place.glob("commits/[0-9]*"))) for place in (bronze, silver)]

    assert run("spark") == [1, 1]
    assert run("embedded") == [1, 1]
    shutil.rmtree(bronze)
    assert run("spark") == [1, 2]
    # The lake is made anew, so Bronze's checkpoint names a table that is gone.
    for zone in ("bronze", "copper", "quarantine", "silver", "_pla/commits"):
        shutil.rmtree(folder.lake / zone)
    (silver / "offsets" / "1").write_text("damaged")
    assert run("spark") == [1, 1]
    check_invariants(folder)
