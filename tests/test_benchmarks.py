"""A benchmark's figure counts only if both sides did the work."""

import sys
from decimal import Decimal

import pytest

from benchmarks.chain import sales_file, with_pla
from benchmarks.harness import Bench, BenchError, Finding, Taken, timed


def side(*seconds, answer="same"):
    runs = iter(seconds)
    return lambda _: Taken(next(runs), 100, answer=answer)


def test_a_race_gives_medians_and_says_whether_the_aim_is_met(tmp_path):
    bench = Bench(tmp_path)
    bench.compare("ours", side(9, 3, 2), "theirs", side(1, 2, 2), reach=1.4)
    (found,) = bench.findings
    assert (found.ratio, found.holds) == (1.5, False)
    assert Finding("ours", found.ours, "theirs", found.theirs, reach=1.5).holds
    assert not Finding("ours", found.ours, most_bytes=99).holds


def test_a_machine_that_slows_during_a_long_run_slows_the_short_side_too(tmp_path):
    slowing = side(10, 9, 11, 150, 20, 35, 19)
    short, long = Bench(tmp_path).around("short", slowing, {"long": slowing})
    assert (short.seconds, long["long"].seconds) == (15, 150)


@pytest.mark.parametrize(("ours", "theirs"), [(1, 2), (None, None)])
def test_sides_that_differ_or_give_no_answer_have_no_time(tmp_path, ours, theirs):
    with pytest.raises(BenchError, match="answers"):
        Bench(tmp_path).race({"ours": side(1, answer=ours), "theirs": side(1, answer=theirs)})


def test_a_side_that_fails_has_no_time(tmp_path):
    with pytest.raises(BenchError, match="ended with 1:\nbroken"):
        timed([sys.executable, "-c", "raise SystemExit('broken')"], tmp_path)


@pytest.mark.long
def test_the_large_chain_gives_the_known_revenue(tmp_path):
    bench = Bench(tmp_path, rounds=1)
    answer = bench.race({"pla": with_pla(sales_file(bench, 1000))})["pla"].answer
    assert sum(revenue for *_, revenue in answer["gold"]) == Decimal("46511127.22")
