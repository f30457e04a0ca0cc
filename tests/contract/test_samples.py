"""The published contracts that the format is a superset of."""

import re

import pytest


def inline_samples(shared):
    (article,) = shared.glob("*/001*.txt")
    return re.findall(r"^metadata:\n(?:(?: .*|workflow:|ingestion:|)\n)+", article.read_text(), re.M)


def test_the_batch_and_streaming_samples_validate_as_they_stand(folder, shared):
    batch, streaming = inline_samples(shared)
    folder.write_contract("batch", batch)
    folder.write_contract("streaming", streaming)
    project = folder.load()
    assert [(p.severity, p.message.split(",")[0]) for p in project.problems] == [
        ("warning", "'FinancialAmount' looks like money")
    ]
    assert [column.name for column in project.tables["streaming"].silver] == ["MessageId", "CuratedDt", "_published_at"]
    assert project.tables["batch"].schedule.timezone == "America/Sao_Paulo"


def test_the_designs_own_sample_validates(folder, shared):
    folder.write_contract("orders", re.search(r"```yaml\n(.*?)```", (shared / "design.md").read_text(), re.S)[1])
    assert folder.problems() == []


@pytest.mark.parametrize("name", ["sales_transactions", "other"])
def test_the_stand_alone_sample_validates_for_the_table_that_it_names(folder, shared, name):
    folder.write("contracts/boundaries/sales.yaml", next(shared.glob("*/copper_silver_contract.yaml")).read_bytes())
    file = folder.declare(name, contract="contracts/boundaries/sales.yaml")
    file.write_text(file.read_text().replace("    schema: []\n", ""))
    if name == "other":
        (problem,) = folder.problems()
        assert problem.startswith("contracts/boundaries/sales.yaml:9: error: dataset.name must be 'copper.other'")
    else:
        table = folder.load().tables[name]
        assert folder.problems() == []
        assert (table.contract_name, table.copper_owner) == (f"{name}_copper_silver_data_contract", "central-data-team")
