"""Writing files so that nothing is lost."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hmsched.errors import Error, explain


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Refuse early what cannot be written, or would replace an input."""
    with _as_refusal(path):
        if "\0" in str(path):
            raise Error(f"{str(path)!r} cannot be written: a file's name cannot hold a null character")
        if not path.absolute().parent.is_dir():
            raise Error(f"{path} cannot be written: there is no folder {path.parent}; create it first")
        existing = _status(path)
    if existing is None:
        return
    if stat.S_ISDIR(existing.st_mode):
        raise Error(f"{path} is a folder; name a file")
    if any(source and os.path.exists(source) and path.samefile(source) for source in inputs):
        raise Error(f"{path} is the input; write to another name, so that the original is kept")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file to fill, whose content reaches `path` only once it is whole.

    A file that is there keeps its mode and, where that is allowed, its owner. A FIFO or a device is written to.
    """
    with _as_refusal(path):
        existing = _status(path)
        is_stream = existing is not None and not stat.S_ISREG(existing.st_mode)
        with _copied_into(path) if is_stream else _renamed_onto(path, existing) as temporary:
            yield temporary


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


@contextmanager
def _renamed_onto(path: Path, existing: os.stat_result | None) -> Iterator[Path]:
    target = Path(os.path.realpath(path))  # a link stays a link
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    temporary.touch(0o600 if existing else 0o666, exist_ok=False)  # a private file's new content is never on show
    try:
        yield temporary
        if existing:
            with suppress(OSError, AttributeError):  # not allowed, or Windows
                os.chown(temporary, existing.st_uid, existing.st_gid)
            with suppress(PermissionError):  # a file system without modes
                temporary.chmod(stat.S_IMODE(existing.st_mode))
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _copied_into(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder) / path.name
        yield temporary
        with temporary.open("rb") as content, path.open("wb") as stream:
            shutil.copyfileobj(content, stream)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


@contextmanager
def _as_refusal(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{path} cannot be written: {explain(error)}") from None
