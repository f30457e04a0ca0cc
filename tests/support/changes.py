"""Two states of a project for `pla diff` to compare, and short ways to write them."""

from datetime import date

import pytest
import yaml

from pla_dagster.contract.changes.markdown import markdown
from pla_dagster.contract.changes.review import Comparison, review_all
from pla_dagster.contract.changes.sides import Side, Sides
from tests.support.project import ProjectFolder, contract

TODAY = date(2030, 1, 1)
B, R, C, D = "breaking", "regulatory", "compatible", "descriptive"
POLICY = {
    "notification_period": "30_days",
    "breaking_changes_require": "central",
    "deprecation_period": "60_days",
    "versioning": "semantic",
}


@pytest.fixture
def compare(tmp_path):
    """Each side is by contract, or by the path of a file under contracts/."""
    sides = {}

    def side(files):
        if repr(files) in sides:
            return sides[repr(files)]
        folder = ProjectFolder(tmp_path / str(len(sides)))
        for key, content in files.items():
            path = key if key.endswith(".yaml") else f"tables/test/{key}.yaml"
            folder.write(f"contracts/{path}", yaml.dump(content, sort_keys=False, Dumper=yaml.CSafeDumper))
        loaded = sides[repr(files)] = Side(folder.settings)
        assert [str(error) for each in loaded.project.invalid for error in each.errors] == []
        return loaded

    return lambda old, new: {each.name: each for each in review_all(Sides(side(old), side(new)), TODAY)}


def table(x=None, *, name="t", **options):
    """`x` holds the keys of its field of that name; False leaves the field out."""
    fields = [] if x is False else [{"field": "x", "type": "int", **(x or {})}]
    return contract(name, "id int key", *fields, **options)


def catalog(**keys):
    return {"catalog.yaml": {"fields": {"x": keys}}}


def text_of(reviews):
    return markdown(Comparison("main", "0" * 40, list(reviews.values())))


def field(**keys):
    return {"x": keys}


def text(**keys):
    return field(type="string", **keys)


def rule(name="row_count", **keys):
    return {"rules": [{"rule": name, "with": {"min": 5}, **keys}]}


def silver(*columns, **keys):
    return {"silver": {"schema_config": {"columns": list(columns), **keys}}}


def computed(expression, **keys):
    return silver({"silver_name": "y", "datatype": "int", "expression": expression, **keys})


def gold(select, rest="", **columns):
    return {"gold": {"sql": f"select {select} from silver.t {rest}", "columns": columns}}


def sources(**configs):
    return {"bronze": {"source": {env: {"format": "csv", "dynamic_configs": each} for env, each in configs.items()}}}


PATH = {"path": "a.csv"}
UNITY = {"unity": {"schema_unity": "shop", "table_unity": "t"}}
