"""Digests of the content of files and directories, and the detection of changes to them."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from srf_studio.files.errors import translate_io_errors
from srf_studio.files.formats import is_zarr_directory

DIGEST_LENGTH = 16
_CHUNK_BYTES = 2**22


def hash_file(path: Path) -> str:
    """Return a digest of the content of a regular file, or of all files in a directory."""
    digest = hashlib.sha256()
    with translate_io_errors("read", path):
        path.stat()  # Raises if the file is missing.
        for chunk in iter_chunks(path):
            digest.update(chunk)
    return digest.hexdigest()[:DIGEST_LENGTH]


def get_file_digest(path: Path) -> str | None:
    """Return `hash_file(path)`, cached until the file changes; None if it is unreadable."""
    with suppress(OSError, ValueError):
        if path.is_file() or is_zarr_directory(path):
            return _hash_file_version(path, get_file_version(path))
    return None


def get_file_version(path: Path) -> tuple[tuple[int, ...], ...]:
    """Return status fields that change with the content, even if a copy preserves the mtime."""
    statuses = (file_path.stat() for file_path in _list_files(path))
    return tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses)


def iter_chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of a regular file, or of all files in a directory."""
    for file_path in _list_files(path):
        with file_path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


@lru_cache(maxsize=64)
def _hash_file_version(path: Path, _version: object) -> str:
    return hash_file(path)


def _list_files(path: Path) -> list[Path]:
    # A link in a directory may lead outside the dataset.
    return [
        file_path
        for file_path in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file_path.is_file() and (file_path == path or not file_path.is_symlink())
    ]
