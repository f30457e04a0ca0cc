"""Runs the sides of a comparison in turn, checks that they agree, and keeps the medians."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
PLA = str(BIN / "pla")
_SAMPLE_SECONDS = 0.25
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchError(Exception):
    """A side failed or gave another answer, so its time means nothing."""


@dataclass(frozen=True)
class Taken:
    seconds: float
    peak_bytes: int
    output: str = ""
    answer: object = None
    """What every side of a race must agree on."""


Side = Callable[[Path], Taken]
"""Does its work once, in an empty folder."""


def resident(pid: int) -> int:
    """With its children, such as Spark's JVM and Python workers."""
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_info().rss
    return total


def timed(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None, status: int = 0) -> Taken:
    """A whole process, from its start to its end. None of the caller's `PLA_` settings reach it."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PLA_", "DAGSTER_HOME"))}
    peaks, ended = [0], threading.Event()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=inherited | dict(env or {}), stdout=output, stderr=log)

        def watch() -> None:
            while not ended.wait(_SAMPLE_SECONDS):
                peaks.append(resident(process.pid))

        threading.Thread(target=watch, daemon=True).start()
        try:
            _, ending, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ending)
        finally:
            ended.set()
        seconds = time.perf_counter() - started
        output.seek(0)
        log.seek(0)
        if process.returncode != status:
            raise BenchError(f"{' '.join(map(str, command))} ended with {process.returncode}:\n{log.read()[-4000:]}")
        # The kernel knows the true peak of one process, which samples can miss, but starts it at the parent's.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            peaks.append(usage.ru_maxrss * _RSS_UNIT)
        return Taken(seconds, max(peaks), output.read())


@dataclass(frozen=True)
class Finding:
    work: str
    ours: Taken
    beside: str = ""
    theirs: Taken | None = None
    reach: float | None = None
    """The largest ratio of times that meets the aim."""
    most_bytes: int | None = None

    @property
    def ratio(self) -> float | None:
        return self.theirs and self.ours.seconds / self.theirs.seconds

    @property
    def holds(self) -> bool:
        is_quick = self.reach is None or self.ratio is None or self.ratio <= self.reach
        return is_quick and (self.most_bytes is None or self.ours.peak_bytes <= self.most_bytes)


@dataclass
class Bench:
    folder: Path
    """Inputs and the baselines' environments stay here from one run to the next."""
    rounds: int = 3
    scale: float = 1
    findings: list[Finding] = field(default_factory=list)

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file or folder that is made once. One that was cut short is made again."""
        path, done = self.folder / name, self.folder / f"{name}.done"
        if not (done.exists() and path.exists()):
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
        return path

    def python_with(self, name: str, requirements: Collection[str]) -> Path:
        """A baseline's own environment, since the peers' dependencies conflict with pla's."""

        def install(path: Path) -> None:
            subprocess.run([BIN / "uv", "venv", "--quiet", "--python", sys.executable, path], check=True)
            options = ["--quiet", "--compile-bytecode", "--python", path / "bin" / "python"]
            subprocess.run([BIN / "uv", "pip", "install", *options, *requirements], check=True)

        return self.kept(f"venv-{name}", install) / "bin" / "python"

    def race(self, sides: Mapping[str, Side], rounds: int | None = None) -> dict[str, Taken]:
        """The sides take turns, so that a machine's slow minutes fall on all. `rounds` caps those of a long race."""
        runs: dict[str, list[Taken]] = {name: [] for name in sides}
        self.folder.mkdir(parents=True, exist_ok=True)
        for _ in range(min(self.rounds, rounds or self.rounds)):
            for name, side in sides.items():
                with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                    taken = side(Path(folder))
                print(f"  {name}: {taken.seconds:.2f} s, {taken.peak_bytes / 1e9:.2f} GB", file=sys.stderr, flush=True)
                runs[name].append(taken)
                first, (expected, *_) = next(iter(runs.items()))
                if taken.answer is None or taken.answer != expected.answer:
                    raise BenchError(f"{name} answers {taken.answer!r:.600}, and {first} {expected.answer!r:.600}")
        return {name: _summary(taken) for name, taken in runs.items()}

    def around(self, name: str, short: Side, long: Mapping[str, Side]) -> tuple[Taken, dict[str, Taken]]:
        """The long sides run once, and the machine's speed drifts meanwhile, so the short one runs before and after."""
        before = self.race({name: short})[name]
        taken = self.race(long, rounds=1)
        return _summary([before, self.race({name: short})[name]]), taken

    def compare(
        self, work: str, ours: Side, beside: str, theirs: Side, reach: float | None, rounds: int | None = None
    ) -> None:
        taken = self.race({work: ours, beside: theirs}, rounds)
        self.findings.append(Finding(work, taken[work], beside, taken[beside], reach))


def _summary(runs: Sequence[Taken]) -> Taken:
    seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs)
    return Taken(seconds, peak, runs[-1].output, runs[-1].answer)
