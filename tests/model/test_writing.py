import errno
import os
import re
import stat
import subprocess
import sys

import pytest

from cl_lib.model import writing


def write(path, content=b"new"):
    with writing.whole(path) as stream:
        stream.write(content)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.csv").write_bytes(b"old")
    return tmp_path / "old.csv"


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ValueError(), OSError(errno.ENOSPC, "")])
def test_a_write_that_stops_halfway_leaves_the_old_file_and_nothing_else(old, error):
    def stop_halfway():
        with writing.whole(old) as stream:
            stream.write(b"half")
            raise error

    with pytest.raises(type(error)):
        stop_halfway()
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_is_reported_with_the_file_and_loses_nothing(old):
    program = (
        "import resource, sys; from cl_lib.model import writing\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "with writing.whole(sys.argv[1]) as stream: stream.write(bytes(1000))"
    )
    run = subprocess.run([sys.executable, "-c", program, old], capture_output=True, text=True)
    assert run.stderr.endswith(f"OSError: could not write {old}: File too large\n")
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("attempt", [write, writing.require_writable])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("no/a", FileNotFoundError), ("old.csv/a", NotADirectoryError), (".", IsADirectoryError)],
)
def test_an_error_names_the_file_that_was_asked_for(old, attempt, name, kind):
    path = old.parent / name
    with pytest.raises(kind, match=f"^could not write {re.escape(str(path))}: [A-Za-z ]+$"):
        attempt(path)


@pytest.mark.parametrize("attempt", [write, writing.require_writable])
def test_a_read_only_file_is_not_replaced(old, attempt, monkeypatch):
    old.chmod(0o444)
    # Root may write anything.
    monkeypatch.setattr(os, "access", lambda path, _: bool(path.stat().st_mode & stat.S_IWUSR))
    with pytest.raises(PermissionError, match=r"old\.csv"):
        attempt(old)
    assert old.read_bytes() == b"old"


def test_trying_a_file_or_a_folder_changes_nothing(old):
    writing.require_writable(old)
    writing.require_writable(old.with_name("new.csv"))
    writing.require_folder(old.parent)
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


def test_permissions_are_those_of_the_old_file_or_of_any_new_one(old):
    write(new := old.with_name("n" * 255))
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_link_stays_a_link(old):
    (link := old.with_name("link.csv")).symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writing.require_writable(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_a_redirected_stdout_keeps_what_comes_before_and_after(capfd):
    os.write(1, b"before ")
    write("/dev/stdout")
    os.write(1, b" after")
    assert capfd.readouterr().out == "before new after"
