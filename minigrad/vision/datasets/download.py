"""Fetching a file, and checking it before it gets its name."""

from __future__ import annotations

import hashlib
import http.client
import secrets
import shutil
import sys
import urllib.request
from collections.abc import Sequence
from pathlib import Path

TIMEOUT = 30  # Seconds without a byte.


def fetch(urls: Sequence[str], path: Path, md5: str) -> None:
    """Make sure that `path` holds the file with this checksum, from the first address that has it."""
    if path.is_file() and _md5(path) == md5:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    failures = []
    for url in urls:
        print(f"Downloading {url}", file=sys.stderr)
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            if _md5(partial) == md5:
                partial.replace(path)
                return
            failures.append(f"{url}: the file is damaged or is another, since its MD5 checksum is not {md5}")
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"{url}: {error}")
        finally:
            partial.unlink(missing_ok=True)
    raise RuntimeError("\n  ".join([f"cannot download {path.name}: try again, or put it in {path.parent}", *failures]))


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
