"""Record which source and options produced a result, so that a batch can resume safely.

The record is part of the result's XMP history. For a format without XMP it is a hidden file.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from srf_studio.files.atomic import write_atomically
from srf_studio.files.digests import DIGEST_LENGTH, get_file_digest, hash_file, iter_chunks
from srf_studio.files.errors import translate_io_errors

_ORIGIN_PATTERN = re.compile(rb"srf-origin:([0-9a-f]{16}):([0-9a-f]{16})")
_OVERLAP_BYTES = 64


class Origin(NamedTuple):
    source_digest: str
    options_digest: str

    def __str__(self) -> str:
        return f"srf-origin:{self.source_digest}:{self.options_digest}"


def hash_options(options: object) -> str:
    """Return a digest of nested parameters. An array or a path counts by its content."""

    def to_json_value(value: Any) -> object:
        if isinstance(value, Path):
            return get_file_digest(value) or str(value)
        if hasattr(value, "tobytes"):
            return value.shape, value.dtype.str, _hash_bytes(value.tobytes())
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        return dict(value)

    return _hash_bytes(json.dumps(options, default=to_json_value, sort_keys=True).encode())


def read_origin(result: Path) -> Origin | None:
    """Return the recorded origin of `result`, or None if it has none or is unreadable."""
    with suppress(OSError):
        sidecar_path = _get_sidecar_path(result)
        if sidecar_path.is_file() and hash_file(result).encode() in sidecar_path.read_bytes():
            return _search_origin(sidecar_path)
        return _search_origin(result)
    return None


def record_origin(result: Path, origin: Origin) -> None:
    """Store `origin` in a hidden file, unless `result` already contains it."""
    if read_origin(result) != origin:
        with write_atomically(_get_sidecar_path(result)) as temporary_path:
            temporary_path.write_text(f"{origin} result:{hash_file(result)}\n")


@contextmanager
def lock_target(target: Path) -> Iterator[None]:
    """Make a test for `target` and its creation atomic with respect to other batches."""
    from filelock import FileLock

    path = _get_sidecar_path(target).with_suffix(".srf-lock")
    lock = FileLock(path, mode=0o666)
    with translate_io_errors("write", target):
        lock.acquire()
    try:
        yield
    finally:
        # A process that still waits on the unlinked file then finds that `target` exists.
        with suppress(OSError):
            path.unlink()
        lock.release()


def _search_origin(path: Path) -> Origin | None:
    """Return the last record in the XMP; earlier ones were inherited from the source."""
    tail = b""
    for chunk in iter_chunks(path):
        if matches := _ORIGIN_PATTERN.findall(tail + chunk):
            return Origin(*map(bytes.decode, matches[-1]))
        tail = chunk[-_OVERLAP_BYTES:]
    return None


def _get_sidecar_path(result: Path) -> Path:
    return result.with_name(f".{_hash_bytes(os.fsencode(result.name))}.srf-origin")


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]
