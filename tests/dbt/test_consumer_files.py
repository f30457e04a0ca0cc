import subprocess
import sys

import jinja2
import pytest
import yaml
from click.testing import CliRunner

from pla_dagster.cli.main import main
from pla_dagster.contract.dbt_files import files_digest
from pla_dagster.contract.project import load_project
from pla_dagster.contract.settings import load_settings
from tests.conftest import ROOT
from tests.support.changes import POLICY, table
from tests.support.dbt import Consumer, declare_orders

ORDERS = {"table": "copper.orders"}


def pla(folder, *arguments):
    return CliRunner().invoke(main, [*arguments, "--project", str(folder.root)], catch_exceptions=False)


def test_each_source_of_each_domain_is_a_subscription(folder):
    declare_orders(folder)
    folder.declare("rates", "id int key")
    Consumer(folder, "shop", ORDERS | {"version": "1.0.0"}, {"table": "copper.rates"}).write_sources()
    Consumer(folder, "ads", paused=True).write_sources()
    assert folder.problems() == []
    assert [(s.consumer, s.kind, s.owner, s.consumes.source, s.paused) for s in folder.load().subscriptions] == [
        ("ads", "dbt", "ads-team", "orders", True),
        ("shop", "dbt", "shop-team", "orders", False),
        ("shop", "dbt", "shop-team", "rates", False),
    ]
    assert (list(folder.load("ads").tables), list(folder.load("rates").dbt_consumers)) == (["orders"], ["shop"])


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("shop", {"consumes": [{"table": "copper.order"}]}, "unknown table copper.order; did you mean 'copper.orders'"),
        ("shop", {"consumes": [{"table": "silver.orders"}]}, "a table like copper.orders"),
        ("shop", {"consumes": [ORDERS, ORDERS | {"version": "1.0.0"}]}, "copper.orders is listed twice"),
        ("shop", {"consumes": []}, "at least one entry"),
        ("shop", {"dbt": {"project_dir": "nowhere"}}, "no dbt_project.yml in 'nowhere'"),
        ("shop", {"dbt": {"project_dir": "a\0b"}}, "no dbt_project.yml in"),
        ("shop", {"dbt": {"project_dir": "./ads/"}}, "ads.yaml names this dbt project too"),
        ("shop", {"pased": True}, "did you mean 'paused'"),
        ("orders", {}, "a contract is named 'orders' too"),
        ("Shop-1", {}, "the file's name is the domain's"),
    ],
)
def test_a_wrong_file_is_refused_and_leaves_the_producer_alone(folder, name, keys, message):
    declare_orders(folder)
    Consumer(folder, "ads").write_sources()
    Consumer(folder, name, **keys)
    project = folder.load()
    errors = [str(error) for each in project.invalid_consumers if each.name == name for error in each.errors]
    assert [message in error for error in errors] == [True], errors
    assert (name in project.dbt_consumers, list(project.tables)) == (False, ["orders"])
    assert pla(folder, "validate").exit_code == 2


def test_a_version_that_does_not_serve_is_a_warning(folder):
    declare_orders(folder, version="2.0.0")
    Consumer(folder, "shop", ORDERS | {"version": "1.0.0"}).write_sources()
    [problem] = folder.problems()
    assert "shop.yaml:4: warning" in problem
    assert "2.0.0" in problem


def test_sources_follow_the_contract_and_keep_its_text_as_text(folder):
    text = "Like {{ env_var('HOME') }}, {% endraw %}, {{{# or {"
    folder.declare("orders", {"field": "id", "type": "int", "description": text}, "n int pii", "card string restricted")
    consumer = Consumer(folder)
    assert pla(folder, "dbt", "sources", "--check").exit_code == 2
    assert pla(folder, "dbt", "sources").exit_code == pla(folder, "dbt", "sources", "--check").exit_code == 0
    [source] = yaml.safe_load((consumer.directory / "models/pla_sources.yml").read_text())["sources"][0]["tables"]
    assert [(c["name"], c["data_type"], c["config"]["meta"]["classification"]) for c in source["columns"]] == [
        ("id", "int", "internal"),
        ("n", "string", "pii"),
    ]
    assert jinja2.Template(source["columns"][0]["description"]).render() == text
    assert folder.problems() == []
    folder.declare("orders", "id bigint")
    assert ["run `pla dbt sources shop`" in problem for problem in folder.problems()] == [True]
    assert "did you mean 'shop'" in pla(folder, "dbt", "sources", "shp").stderr


def test_the_digest_follows_the_code_and_not_what_dbt_leaves_behind(folder):
    consumer = Consumer(folder)
    before = files_digest(consumer.directory)
    for path in ("target/compiled/a.sql", "out/manifest.json", "out/run/a.sql", ".user.yml", "logs/dbt.log"):
        consumer.write(path, "x")
    (consumer.directory / "loop").symlink_to(consumer.directory)
    assert files_digest(consumer.directory) == before
    consumer.write("macros/a.sql", "x")
    assert files_digest(consumer.directory) != before


def test_the_examples_sources_are_current_and_validating_them_imports_no_dbt():
    assert load_project(load_settings(ROOT)).problems == ()
    script = (
        "import sys; from pla_dagster.cli.main import main; main(['validate'], standalone_mode=False);"
        "print([name for name in sys.modules if name.partition('.')[0] in ('dbt', 'dbt_common', 'dagster_dbt')])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("0 errors, 0 warnings\n[]\n")


def test_its_owner_signs_off_a_breaking_change_though_a_ref_holds_no_dbt_project(compare):
    policy = {**POLICY, "breaking_changes_require": "consumer_sign_off"}
    own = {"consumers/shop.yaml": {"owner": "shop", "consumes": [{"table": "copper.t"}], "dbt": {"project_dir": "d"}}}
    old, new = table(version="1.0.0", change_policy=policy), table(False, version="2.0.0", change_policy=policy)
    review = compare({"t": old, **own}, {"t": new, **own})["t"]
    assert [failure for failure in review.failures if "sign-off of `2.0.0` from `shop`" in failure.message]
