import errno
import hashlib
import os
from pathlib import Path

import pytest

from pla_dagster.errors import InfrastructureError
from pla_dagster.sources.files.listing import content_hash, list_files

DATA = ["d/_new.csv", "d/a1.csv", "d/a[1].csv", "d/day2.csv", "d/day10.csv"]


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "Área [de] trabalho"
    for name in [*DATA, "d/.x.csv", "d/~$x.csv", "d/_SUCCESS", "d/sub/z.csv", "d/.git/x.csv", "../out.csv"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("a")
    (root / "d/sub/loop").symlink_to(root / "d")
    return root


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("d", DATA),
        ("./d/*.csv", DATA),
        ("d/**/*.csv", [*DATA, "d/sub/z.csv"]),
        ("d/**", [*DATA, "d/sub/z.csv"]),
        ("*/s?b/*", ["d/sub/z.csv"]),
        ("d/a[1].csv", ["d/a[1].csv"]),
        ("d/a[0-9].csv", ["d/a1.csv"]),
        ("d/.x.csv", ["d/.x.csv"]),
        ("missing/*.csv", []),
        ("d/a1.csv/x", []),
    ],
)
def test_patterns(project, pattern, names):
    assert [file.name for file in list_files(project, pattern)] == names
    assert [file.name for file in list_files(project, str(project / pattern))] == names


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("e/*.csv", ["e/a.CSV"]), ("e/*.csv.gz", ["e/b.CSV.GZ"]), ("e/A*.csv", []), ("e", ["e/a.CSV", "e/b.CSV.GZ"])],
)
def test_an_extension_matches_in_any_case_and_unfinished_copies_do_not(project, pattern, names):
    (project / "e").mkdir()
    for name in ("a.CSV", "b.CSV.GZ", "c.csv.part", "c.csv.tmp", "c.csv._COPYING_", "c.csv~"):
        (project / "e" / name).write_text("a")
    assert [file.name for file in list_files(project, pattern)] == names


def test_a_file_outside_the_project_has_an_absolute_name(project):
    assert [file.name for file in list_files(project, "../*.csv")] == [str(project.parent / "out.csv")]


def test_an_unreadable_folder_is_not_an_empty_one(project, monkeypatch):
    def refuse(path):  # Permissions would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "iterdir", refuse)
    with pytest.raises(InfrastructureError, match="Permission denied"):
        list_files(project, "d/*.csv")


def test_a_link_to_a_missing_folder_is_not_an_empty_one(project):
    (project / "mount").symlink_to(project / "gone")
    with pytest.raises(InfrastructureError):
        list_files(project, "mount/*.csv")


def test_stamp_and_hash(project):
    (before,) = list_files(project, "d/a1.csv")
    assert content_hash(before) == hashlib.sha256(b"a").hexdigest()
    os.utime(before.location, (1, 1))
    assert list_files(project, "d/a1.csv")[0].stamp != before.stamp
