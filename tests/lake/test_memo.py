"""What a process remembers of a table never outlives a change to it."""

import os
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import CommitFailedError

from pla_dagster.lake import delta
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.memo import Memo
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import open_step


def write(location, column="a"):
    write_deltalake(location, pa.table({column: [1]}), mode="append")
    return str(location)


def note(lake, target):
    with open_step(lake, "t", engine=None) as step:
        step.stage(target, "note")
        step.commit()


def targets(lake):
    return [commit.target for commit in Record(lake, "t").commits]


def test_a_step_opens_no_table_that_has_not_changed(folder, monkeypatch):
    folder.declare("t", "id int")
    folder.deliver("t", "id\n1\n")
    folder.passes("t")
    monkeypatch.setattr(delta, "DeltaTable", None)
    assert [folder.step("t", zone).outcome for zone in ("silver", "gold")] == ["unchanged"] * 2


def test_another_writer_and_a_removal_are_seen(tmp_path):
    location = write(tmp_path / "t")
    assert delta.outline(location).version == 0
    write(location)
    assert delta.outline(location).version == 1
    shutil.rmtree(location)
    assert delta.find_outline(location) is None


def test_a_table_made_anew_is_seen_though_its_log_has_the_same_sizes_and_times(tmp_path):
    location = write(tmp_path / "t")
    log = next(tmp_path.glob("t/_delta_log/*.json"))
    assert delta.outline(location).fields[0]["name"] == "a"
    before = log.stat()
    log.write_text(log.read_text().replace(r"\"a\"", r"\"b\""))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert delta.outline(location).fields[0]["name"] == "b"


def test_what_was_overtaken_while_it_was_read_is_not_kept_and_neither_is_the_oldest(tmp_path):
    memo, first, second = Memo(size=1), write(write(tmp_path / "t")), write(tmp_path / "u")
    memo.put(first, 0, "overtaken")
    assert memo.get(first) is None
    memo.put(first, 1, "first")
    assert memo.get(first) == "first"
    memo.put(second, 0, "second")
    assert (memo.get(first), memo.get(second)) == (None, "second")


def test_a_record_follows_a_restored_backup(tmp_path):
    lake = Lake(str(tmp_path / "lake"))
    note(lake, "first")
    backup = Lake(str(shutil.copytree(lake.root, tmp_path / "backup")))
    note(lake, "lost")
    note(backup, "kept")
    assert targets(lake) == ["first", "lost"]
    shutil.rmtree(lake.root)
    shutil.copytree(backup.root, lake.root)
    assert targets(lake) == ["first", "kept"]


def test_a_remembered_record_cannot_commit_after_another_writer(tmp_path):
    lake = Lake(str(tmp_path))
    note(lake, "first")
    stale = Record(lake, "t")
    note(lake, "second")
    with pytest.raises(CommitFailedError):
        stale.append(stale.commits)
    assert targets(lake) == ["first", "second"]


def test_a_record_is_remembered_as_it_is_stored_also_once_it_has_compacted_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(delta, "_COMPACT_EVERY", 2)
    lake = Lake(str(tmp_path / "lake"))
    for target in "abcd":
        note(lake, target)
    unknown = Lake(str(shutil.copytree(lake.root, tmp_path / "copy")))
    assert (targets(lake), Record(lake, "t").commits) == (list("abcd"), Record(unknown, "t").commits)
