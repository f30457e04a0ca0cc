"""The workspace.yaml and dagster.yaml that `pla init` ships, under a real `pla ui`, seen through Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.conftest import ROOT
from tests.support.browser import page_within
from tests.support.processes import wait_for
from tests.support.ui import PLA, graphql, served_ui

LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "pla", repositoryName: "__repository__", jobName: "__ASSET_JOB",
    assetSelection: [{path: ["gold", "orders"]}], assetCheckSelection: []
}, runConfigData: "{resources: {load: {config: {rebuild: true, from: null}}}}"}) { __typename } }"""
RUNS = "{ runsOrError { ... on Runs { results { id status startTime endTime tags { key value } } } } }"


def runs(url):
    return graphql(url, RUNS)["runsOrError"]["results"][::-1]


@pytest.fixture
def url(browser, folder, tmp_path):
    for name, rows in {"orders": "1,5\n2,6\n", "refunds": "1,-5\n2,-6\n3,7\n"}.items():
        folder.declare(name, "id int key", {"field": "amount", "type": "int", "min": 0})
        folder.deliver(name, f"id,amount\n{rows}")
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, folder.root)
    with served_ui([PLA, "ui", "--project", folder.root, "--port", "{port}"], tmp_path) as url:
        yield url


@pytest.fixture
def page(browser, url):
    with page_within(browser, url) as page:
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page


@pytest.mark.browser
def test_a_click_materializes_a_chain_and_a_failed_check_stops_silver(folder, url, page):
    page.goto(f"{url}/locations/pla/asset-groups/test")
    for zone in ("Bronze", "copper", "Silver", "Gold"):
        expect(page.get_by_text(zone, exact=True)).to_have_count(2)
    page.get_by_role("button", name="Materialize all").click()
    expect(page.get_by_text("Launched run")).to_be_visible()
    # Dagster sets a pool's limit only as it dequeues the pool's first run.
    wait_for(lambda: runs(url)[0]["status"] != "QUEUED")
    assert graphql(url, LAUNCH)["launchRun"]["__typename"] == "LaunchRunSuccess"
    wait_for(lambda: all(run["endTime"] for run in runs(url)))

    clicked, second = runs(url)
    assert (clicked["status"], second["status"]) == ("FAILURE", "SUCCESS")
    assert second["startTime"] > clicked["endTime"], "a contract's second run waits in the queue for its first"
    assert {"key": "workflow/orders", "value": "orders"} in clicked["tags"]
    assert folder.rows("gold.orders") == [(1, 5), (2, 6)]
    assert len(folder.record("orders").of("gold")) == 2, "the Launchpad's `rebuild` reaches the step"
    assert folder.record("refunds").written("silver") is None

    page.goto(f"{url}/assets/copper/refunds?view=checks&checkDetail=values")
    expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
    expect(page.get_by_role("row", name=re.compile(r"amount is below the minimum 0\s*2"))).to_be_visible()
    page.goto(f"{url}/runs/{clicked['id']}?logs=step:silver__refunds")
    expect(page.get_by_text(re.compile("Dependencies for step silver__refunds failed"))).to_be_visible()
