"""Dagster's UI as `pla ui` starts it."""

import json
import socket
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import running, wait_for

PLA = Path(sys.executable).with_name("pla")


def graphql(url, query):
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)["data"]


@contextmanager
def served_ui(command, cwd, seconds=180, **environment):
    """`{port}` in the command stands for a free one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with running([str(word).replace("{port}", str(port)) for word in command], cwd, **environment) as server:
        wait_for(lambda: server.poll() is not None or graphql(url, "{ version }"), seconds)
        assert server.poll() is None
        yield url


def materialized(url):
    """Whether each asset that the UI knows has been materialized."""
    nodes = graphql(url, "{ assetNodes { assetKey { path } assetMaterializations(limit: 1) { runId } } }")["assetNodes"]
    return {".".join(node["assetKey"]["path"]): bool(node["assetMaterializations"]) for node in nodes}
