"""Writing files so that nothing is lost."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmsched.errors import Error


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Refuse early what cannot be written, or would replace an input."""
    if path.is_dir():
        raise Error(f"{path} is a folder; name a file")
    if not path.absolute().parent.is_dir():
        raise Error(f"{path} cannot be written: there is no folder {path.parent}; create it first")
    if any(source and path.exists() and source.exists() and path.samefile(source) for source in inputs):
        raise Error(f"{path} is the input; write to another name, so that the original is kept")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file to fill, which takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        if temporary.exists():
            temporary.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
