import logging

import dagster as dg


def test_a_skipped_step_is_quiet_and_reports_no_check(folder, pla, caplog, monkeypatch):
    folder.declare("waiting", "id int key", mode="incremental")
    elsewhere = folder.declare("elsewhere", "id int key")
    elsewhere.write_text(elsewhere.read_text().replace("dev:", "prd:"))
    # What Dagster logs past a run's own loggers reaches the terminal.
    monkeypatch.setattr(logging.getLogger("dagster"), "handlers", [caplog.handler])
    result = pla("run")
    assert (result.exit_code, result.stdout.count("skipped")) == (0, 2)
    assert [record.getMessage() for record in caplog.records if record.name.startswith("dagster.")] == []
    with dg.DagsterInstance.from_config(str(folder.root / ".dagster")) as instance:
        [run] = instance.get_runs()
        assert instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION) == []
