"""One dbt command on the lake, from its first hook to its last."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from pla_dagster.contract.dbt_consumers import CONSUMERS, DbtConsumer, load_consumers
from pla_dagster.contract.dbt_files import files_digest
from pla_dagster.contract.project import Project, contract_names, load_project
from pla_dagster.contract.settings import load_settings
from pla_dagster.dbt_adapter import nodes
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.models import open_models
from pla_dagster.wording import counted
from pla_dagster.zones.dbt.build import Build
from pla_dagster.zones.dbt.launch import NOT_PUBLISHED, NOTHING_NEW, PUBLISHED
from pla_dagster.zones.dbt.session import Session
from pla_dagster.zones.dbt.state import Tested

_GOOD = ("success", "pass", "warn", "no-op")
_NARROWING = ("select", "exclude", "selector", "resource_types", "exclude_resource_types", "empty", "sample", "defer")
_log = logging.getLogger("pla")


def _absolute(variable: str) -> str | None:
    value = os.environ.get(variable)
    return value if not value or "://" in value else str(Path(value).expanduser().resolve())


class Invocation:
    def __init__(self, directory: Path) -> None:
        """Before dbt parses the files, and before it leaves the folder that relative paths start at."""
        self._directory, self._files = directory.resolve(), files_digest(directory)
        self._root, self._lake = _absolute("PLA_PROJECT"), _absolute("PLA_LAKE")
        self._lock = ExitStack()
        self._is_whole = False
        self._nodes: set[str] = set()
        self.build: Build | None = None

    @cached_property
    def _consumer(self) -> tuple[Project, DbtConsumer]:
        above = (each for each in (self._directory, *self._directory.parents) if (each / CONSUMERS).is_dir())
        if (root := self._root or next(above, None)) is None:
            raise InvalidError(
                f"no folder above {self._directory} has {CONSUMERS}/; set PLA_PROJECT to the one that has"
            )
        settings = load_settings(root, lake=self._lake)
        everyone = load_consumers(settings.project, contract_names(settings))
        own = next((each for each in everyone if each.consumer and each.consumer.directory == self._directory), None)
        if own is None or own.document.errors:
            errors = [str(error) for each in ([own] if own else everyone) for error in each.document.errors]
            raise InvalidError("\n".join([f"no valid file in {CONSUMERS}/ names {self._directory}", *errors]))
        project = load_project(settings, [own.name])
        return project, project.dbt_consumers[own.name]

    @cached_property
    def session(self) -> Session:
        project, consumer = self._consumer
        return Session(project, consumer, Engine(project.settings))

    def pin(self, graph: nodes.Node, arguments: Mapping[str, Any]) -> None:
        project, consumer = self._consumer
        if problems := list(nodes.problems(project.settings, graph)):
            raise InvalidError("\n".join(problems))
        command, step = arguments.get("which"), None
        if command != "test":
            lake = open_lake(project.settings.lake, create=True)
            step = self._lock.enter_context(open_models(lake, consumer.name, Engine(project.settings)))
            self._lock.callback(step.take_back)
        # dbt has listed the tables by now, which was before the lock.
        self.__dict__.pop("session", None)
        _log.info("Reading %s", ", ".join(self.session.describe_pins()))
        if step:
            self.build = Build(self.session, step, is_forced=bool(arguments.get("full_refresh")))
            self._is_whole = command == "build" and not any(map(arguments.get, _NARROWING))
            tests = (node for node in graph["nodes"].values() if node["resource_type"] == "test")
            # A default selector narrows a build with no argument to show for it.
            self._nodes = {node["unique_id"] for node in (*nodes.stored_models(graph), *tests)}

    def record(self, results: Sequence[Any]) -> None:
        if self.build is None:
            return
        if any(str(result.status) not in _GOOD for result in results):
            _log.warning("%s, since the build failed.", NOT_PUBLISHED)
        elif not self._is_whole or self._nodes - {result.node.unique_id for result in results}:
            _log.warning("%s: only a whole `dbt build` publishes, and this was a rehearsal.", NOT_PUBLISHED)
        else:
            tests = {
                result.node.unique_id: Tested(status=str(result.status), failures=result.failures or 0)
                for result in results
                if str(result.node.resource_type) in ("test", "unit_test")
            }
            has_changed = self.build.publish(self._files, tests)
            _log.info(f"{PUBLISHED} {counted(len(self.build.models), 'model')}." if has_changed else f"{NOTHING_NEW}.")
        self.close()

    def close(self) -> None:
        """Takes back whatever has not been published."""
        self.build = None
        self.__dict__.pop("session", None)
        self._lock.close()
