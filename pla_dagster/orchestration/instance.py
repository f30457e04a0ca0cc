"""The Dagster instance in which `pla run` records its runs."""

import os
import shutil
import sqlite3
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.orchestration.event_log import making_files_quickly

_CONFIG = "dagster.yaml"
_DEFAULTS = {
    "telemetry": {"enabled": False},
    # Or a form that asks for an email address would cover each page of the UI.
    "nux": {"enabled": False},
    "concurrency": {"pools": {"granularity": "run", "default_limit": 1}},
}
_OVERRIDES = {
    "telemetry": {"enabled": False},
    # Capturing would put `tail` between the command and its terminal. Progress is in the run's events anyway.
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
}


def _configure(project: Path, home: Path) -> None:
    if (project / _CONFIG).is_file():
        shutil.copyfile(project / _CONFIG, home / f"{_CONFIG}.new")
        # A UI on this instance may read the file at any moment.
        (home / f"{_CONFIG}.new").replace(home / _CONFIG)
    elif not (home / _CONFIG).exists():
        (home / _CONFIG).write_text(yaml.safe_dump(_DEFAULTS), encoding="utf-8")


def instance_home(project: Path) -> Path:
    given = os.environ.get("DAGSTER_HOME")
    return Path(given).expanduser().resolve() if given else project / ".dagster"


def open_instance(project: Path) -> dg.DagsterInstance:
    """$DAGSTER_HOME with its own settings, or else the project's .dagster folder."""
    given, home = os.environ.get("DAGSTER_HOME"), instance_home(project)
    try:
        home.mkdir(parents=True, exist_ok=True)
        # Two first runs at once would both create the instance's tables.
        with FileLock(home / ".pla.lock"):
            if not given:
                _configure(project, home)
            with making_files_quickly(home):
                return dg.DagsterInstance.local_temp(str(home), overrides=_OVERRIDES)
    except (dg.DagsterInvalidConfigError, yaml.YAMLError) as error:
        config = (home if given or not (project / _CONFIG).is_file() else project) / _CONFIG
        raise InvalidError(f"{config} is not a valid Dagster configuration: {error}") from None
    except (OSError, sqlite3.Error) as error:
        advice = "set DAGSTER_HOME to a folder that can be written"
        raise InfrastructureError(f"cannot record runs in {home}: {error}; {advice}") from None
