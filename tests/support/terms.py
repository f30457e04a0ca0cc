"""Contracts with delivery terms, which stand in a file of their own."""

import yaml

from tests.support.project import contract


def declare_terms(folder, name, cadence, delivery_time, tolerance, producer="central-team", **workflow):
    stated = {"refresh_cadence": cadence, "delivery_time": delivery_time, "latency_tolerance": tolerance}
    content = contract(name, "id int key", "email string pii")
    dataset = {"name": f"copper.{name}", **{key: value for key, value in stated.items() if value}}
    terms = {"producer": producer, "dataset": dataset, **content["ingestion"]["copper"]}
    folder.write(f"contracts/boundaries/{name}.yaml", yaml.safe_dump({f"{name}_contract": terms}))
    content["ingestion"]["copper"] = {"contract": f"contracts/boundaries/{name}.yaml"}
    folder.write_contract(name, content | {"workflow": workflow})
