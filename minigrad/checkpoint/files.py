"""Moving bytes to and from files: all of them or an error, and with no harm to a file that is already there."""

from __future__ import annotations

import errno
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_PIECE_BYTES = 2**18
_WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def read_pieces(file: IO[bytes], count: int) -> Iterator[bytes]:
    """The next `count` bytes, a few at a time. Raises EOFError if the file ends first."""
    while count:
        piece = file.read(min(count, _PIECE_BYTES))  # An unbuffered file or a pipe may give fewer.
        if piece is None:
            raise BlockingIOError(errno.EAGAIN, "load: the file has no bytes ready: open it in blocking mode")
        if not piece:
            raise EOFError(f"it ends at least {count:,} bytes too soon")
        count -= len(piece)
        yield piece


def write_all(file: IO[bytes], content: bytes) -> None:
    """Write every byte, or raise OSError. An unbuffered file may take only a part of what it is given."""
    done = 0
    while done < len(content):
        piece = content[done : done + _PIECE_BYTES]
        count: int | None = file.write(piece)
        # From a raw file, None means that it would block. Other writers return None because they do not count.
        if count is None and not isinstance(file, io.RawIOBase):
            count = len(piece)
        if not count:
            raise OSError(
                f"save: the file took only {done:,} of {len(content):,} bytes, so the checkpoint is incomplete: "
                "make room for it, or use a file in blocking mode"
            )
        done += count
    file.flush()


def destination(name: str | os.PathLike[str]) -> Path:
    """The path to save to, with `~` expanded. Raises OSError if it is a folder or is read-only."""
    expanded = os.path.expanduser(name)
    path = Path(expanded)
    if os.path.basename(expanded) in ("", ".", "..") or path.is_dir():  # A Path forgets the slash of "runs/".
        example = os.path.join(name, "model.safetensors")
        raise IsADirectoryError(f"save: {os.fspath(name)!r} names a folder: give a file, such as {example!r}")
    if path.is_file() and _is_read_only(path):  # Renaming over it would need only the folder's permission.
        raise PermissionError(f"save: {path} is read-only: make it writable, or save under another name")
    return path


def _is_read_only(path: Path) -> bool:
    """Whether this user may not write the file, or it is marked so that nobody should, not even the superuser."""
    return not os.access(path, os.W_OK) or not path.stat().st_mode & _WRITE_PERMISSIONS


def write_atomically(path: Path, content: bytes) -> None:
    """Write a new file beside `path` and then rename it, so that an interruption leaves the old file intact."""
    if path.exists() and not path.is_file():  # Renaming would replace a pipe or a device with a plain file.
        path.write_bytes(content)
        return
    path = path.resolve()  # Replace the file that a symbolic link points to, and keep the link.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: the folder {path.parent} does not exist: create it first")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _put_in_place(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _put_in_place(finished: Path, path: Path) -> None:
    try:
        os.replace(finished, path)
    except PermissionError:  # Windows renames nothing over a file that is open, but mostly lets it be written.
        # The new checkpoint stays whole under a name of its own until the copy is done.
        kept = finished.rename(path.with_name(f"{path.stem}-{secrets.token_hex(4)}{path.suffix}"))
        try:
            shutil.copyfile(kept, path)
        except OSError as error:
            raise PermissionError(
                f"save: {path} cannot be replaced ({error.strerror}), so the checkpoint is in {kept.name} beside it: "
                "close the program that has the file open, and rename the new one"
            ) from error
        kept.unlink()
