"""Replace a file so that a crash leaves either the old text or the new."""

import errno
import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` as UTF-8, wholly or not at all.

    Args:
        path: The file to create or replace. Its folder must exist. A symbolic
            link is followed and permissions are kept, as by an ordinary write.
        text: The whole content.

    Raises:
        OSError: If the file cannot be written. The old file is then intact and
            nothing else is left in the folder.
    """
    target = Path(os.path.realpath(path))
    # Not `tempfile`, whose files are private to their owner whatever the umask.
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise OSError(errno.EINVAL, "A device or a pipe cannot be replaced")
        with temporary.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, temporary)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
