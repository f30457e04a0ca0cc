"""An engine that has had nothing to do for long. Each case has a process of its own, since sessions are shared."""

import os
import subprocess
import sys

import pytest

_SCRIPT = """
import sys, time
from pathlib import Path
from pysail.spark import SparkConnectServer
from pla_dagster.contract.settings import Settings
from pla_dagster.lake import engine

kind, engine._TRUSTED_SECONDS = sys.argv[1], 1
if kind == "server":
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    kind = f"sc://127.0.0.1:{server.listening_address[1]}"
used = engine.Engine(Settings(Path(), "dev", kind, "lake"))
for pause in (0, 5):
    time.sleep(pause)
    print(used.spark.sql("select cast(timestamp'2026-01-01 01:00:00Z' as date)").first()[0])
"""


@pytest.mark.long
@pytest.mark.parametrize("kind", ["embedded", "server"])
def test_it_still_answers_and_in_utc(kind):
    env = os.environ | {"SAIL_SPARK__SESSION_TIMEOUT_SECS": "3", "TZ": "America/Sao_Paulo", "RUST_LOG": "off"}
    done = subprocess.run([sys.executable, "-c", _SCRIPT, kind], env=env, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["2026-01-01"] * 2, done.stderr
