"""A table is missing only while its log has no commit. A damaged one must not be made anew."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

from pla_dagster.lake import delta

ROWS = pa.table({"id": [1]})


def test_a_log_without_a_commit_is_no_table(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    assert delta.find_table(str(tmp_path)) is None


def test_a_damaged_log_is_an_error(tmp_path):
    write_deltalake(tmp_path, ROWS)
    (tmp_path / "_delta_log" / f"{0:020}.json").write_text("{")
    with pytest.raises(DeltaError):
        delta.find_table(str(tmp_path))


def test_a_table_that_another_process_makes_meanwhile_is_found(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    open_table = delta.open_table

    def overtaken(location):
        try:
            return open_table(location)
        finally:
            write_deltalake(location, ROWS, mode="ignore")

    monkeypatch.setattr(delta, "open_table", overtaken)
    assert delta.find_table(str(tmp_path)).version() == 0
