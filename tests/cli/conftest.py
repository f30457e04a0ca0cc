import pytest
from click.testing import CliRunner

from pla_dagster.cli.main import main


@pytest.fixture
def pla(folder, monkeypatch):
    """The command, in this process, in the test's project folder."""
    monkeypatch.chdir(folder.root)
    monkeypatch.setattr("pla_dagster.orchestration.materialize.RETRY_WAITS", (0, 0))
    return lambda *arguments, **options: CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
