"""Dagster's UI in Chromium over a project of many contracts, in one code location and in one for each domain."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from benchmarks.estate import DOMAINS, Member, split_by_domain, write_estate
from benchmarks.harness import PLA, Bench, BenchError, Finding, Taken, resident
from benchmarks.many_contracts import CONTRACTS

if TYPE_CHECKING:
    from playwright.sync_api import Page

_START_SECONDS, _PAGE_SECONDS = 600, 90
_GRAPH = "svg foreignObject"
_RUNS = "{ runsOrError { ... on Runs { results { status endTime } } } }"


def _across_domains(members: list[Member]) -> tuple[Member, Member]:
    """A contract, and one of another domain that it reads."""
    named = {member.name: member for member in members}
    return next((each, named[read]) for each in members for read in each.reads if named[read].domain != each.domain)


def _visits(page: "Page", url: str, members: list[Member]) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each ends when the page shows what a user came for."""
    from tests.support.processes import wait_for
    from tests.support.ui import graphql

    (reader, read), first = _across_domains(members), members[0]
    lineage = f"assets/gold/{reader.name}?view=lineage&lineageScope=upstream&lineageDepth=5"

    def show(path: str, text: str, within: str = "body") -> None:
        page.goto(f"{url}/{path}")
        page.locator(within).get_by_text(text).first.wait_for()

    def search() -> None:
        page.keyboard.press("/")
        page.get_by_placeholder("Search assets, jobs").fill(members[-1].name)
        page.get_by_text(f"silver / {members[-1].name}").first.wait_for()

    def ending() -> str | None:
        return next((run["status"] for run in graphql(url, _RUNS)["runsOrError"]["results"] if run["endTime"]), None)

    def materialize() -> None:
        page.goto(f"{url}/assets/bronze/{first.name}")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_text("Launched run").wait_for()
        if (status := wait_for(ending)) != "SUCCESS":
            raise BenchError(f"the run of {first.name} ended as {status}")

    yield "The catalog, at a first visit", lambda: show("assets/gold", f"{min(DOMAINS)}_")
    yield "Finding an asset by its name", search
    yield "An asset's page, with its columns", lambda: show(f"assets/copper/{first.name}", "contact_email")
    yield "An asset's lineage into another domain", lambda: show(lineage, read.name, _GRAPH)
    yield "A domain's lineage", lambda: show(f"locations/pla/asset-groups/{first.domain}", f"{first.domain}_", _GRAPH)
    yield "The global lineage", lambda: show("asset-groups", first.domain, _GRAPH)
    yield "From Materialize to the run's success", materialize


def _tour(folder: Path, contracts: int, *, is_split: bool) -> dict[str, Taken]:
    """The memory is that of the webserver, the daemon, the code locations and Chromium, when a visit has ended."""
    # These import pytest and Playwright, which no other suite needs.
    from tests.support.browser import chromium, page_within
    from tests.support.ui import materialized, served_ui

    members, started = write_estate(folder, contracts), time.perf_counter()
    if is_split:
        split_by_domain(folder)
    else:
        shutil.copy(Path(__file__).parents[1] / "workspace.yaml", folder)
    with served_ui([PLA, "ui", "--port", "{port}"], folder, _START_SECONDS) as url:
        if missing := {f"silver.{member.name}" for member in members} - materialized(url).keys():
            raise BenchError(f"the UI lacks {len(missing)} of the contracts")
        taken = {"Starting `pla ui`": Taken(time.perf_counter() - started, resident(os.getpid()))}
        with chromium() as browser:
            page = page_within(browser, url)
            page.set_default_timeout(_PAGE_SECONDS * 1000)
            for name, visit in _visits(page, url, members):
                started = time.perf_counter()
                visit()
                taken[name] = Taken(time.perf_counter() - started, resident(os.getpid()))
    return taken


def ui(bench: Bench) -> None:
    contracts = bench.sized(CONTRACTS)
    with TemporaryDirectory() as one, TemporaryDirectory() as other:
        whole, split = _tour(Path(one), contracts, is_split=False), _tour(Path(other), contracts, is_split=True)
    beside = f"{len(DOMAINS)} code locations"
    bench.findings += [Finding(f"{name}, {contracts:,} contracts", whole[name], beside, split[name]) for name in whole]
