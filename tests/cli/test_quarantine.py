import json

from tests.support.invariants import files_holding


def test_an_operator_looks_publishes_replays_and_discards(folder, pla):
    folder.declare("codes", "id string key")
    folder.declare("a", "n int", "code string public", mode="incremental")
    folder.catalog(code={"type": "string", "reference_data": "codes.id", "classification": "internal"})
    folder.deliver("codes", "id\nEUR\n")
    folder.deliver("a", "n,code\n1,EUR\n2,USD\n")
    failed = pla("run")
    assert (failed.exit_code, "`pla quarantine publish a --reason …`" in failed.stderr) == (1, True)
    assert "warning: code: the catalog's 'code' is internal" in failed.stderr
    assert json.loads(pla("quarantine", "--format", "json").stdout) == [
        {
            "contract": "a",
            "state": "failed",
            "batch": 1,
            "reason": "code is not in codes.id",
            "rows": 1,
            "first": "data/a/a.csv:3",
        }
    ]
    assert [pla("quarantine", "publish", "a", *given).exit_code for given in ([], ["--reason", " "])] == [2, 2]
    published = pla("quarantine", "publish", "a", "--reason", "it's known", "--by", "o'brien")
    assert (published.exit_code, folder.rows("gold.a")) == (0, [(1, "EUR")])
    folder.deliver("codes", "id\nEUR\nUSD\n")
    folder.passes("codes", "copper")
    folder.deliver("a", "n,code\nx,EUR\n", "b.csv")
    assert "1 row left quarantine" in pla("quarantine", "replay", "a").stderr
    assert folder.rows("gold.a") == [(1, "EUR"), (2, "USD")]
    folder.fails("a")
    assert pla("quarantine", "discard", "a", "--reason", "A test file").exit_code == 0
    (status,) = json.loads(pla("status", "a", "--format", "json").stdout)
    assert (status["verdict"], [batch["state"] for batch in status["batches"]]) == (
        "PASSED",
        ["published", "discarded"],
    )
    assert [run["decision"] for run in status["runs"]] == [None, "publish", "replay", None, "discard"]
    assert status["runs"][1]["decided_by"] == "o'brien"
    restored = pla("quarantine", "replay", "a", "2")
    assert (restored.exit_code, "batch 2 counts again, and the verdict is FAILED" in restored.stderr) == (1, True)


def test_a_version_to_come_has_checks_that_the_running_one_lacks(folder, pla):
    folder.declare("t", "n string", version="1.0.0", mode="incremental")
    folder.deliver("t", "n\nx\n")
    folder.passes("t")
    folder.declare("t", "n int required", version="2.0.0", effective_date="2999-01-01", mode="incremental")
    folder.deliver("t", "n\ny\n", "b.csv")
    done = pla("run")
    assert (done.exit_code, folder.rows("gold.t")) == (0, [("x",), ("y",)])
    assert "until then the recorded 1.0.0 runs" in done.stderr
    assert json.loads(pla("status", "--format", "json").stdout)[0]["behind"] == []


def test_a_failed_batch_does_not_keep_another_contracts_values_in_its_gold(folder, pla):
    folder.declare("z", "email string")
    folder.declare("a", "n int", gold={"sql": "select email from silver.z"})
    folder.deliver("z", "email\ncanary\n")
    folder.deliver("a", "n\n1\n")
    folder.run_all()
    folder.deliver("a", "n\nx\n")
    folder.catalog(email={"classification": "pii"})
    assert pla("run").exit_code == 1
    assert {file.split("/")[0] for file in files_holding(folder.lake, "canary")} == {"bronze"}
