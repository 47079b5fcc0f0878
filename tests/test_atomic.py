import errno
import os

import pytest

from jaxswitch.atomic import write_atomically


def test_replaces_the_text_with_ordinary_permissions(tmp_path):
    ordinary, path = tmp_path / "ordinary", tmp_path / "file"
    ordinary.touch()
    for text in ("old", "θ\n"):
        write_atomically(path, text)
    assert path.read_bytes() == "θ\n".encode()
    assert path.stat().st_mode == ordinary.stat().st_mode


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        write_atomically(path, "new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
def test_a_private_file_stays_private_and_a_pipe_stays_a_pipe(tmp_path):
    private, pipe = tmp_path / "private", tmp_path / "pipe"
    private.touch(0o600)
    write_atomically(private, "new")
    assert private.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="cannot be replaced"):
        write_atomically(pipe, "new")
    assert pipe.is_fifo()
