"""Atomic file writes: a failure leaves the existing file unchanged."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from srf_studio.files.errors import PathLike, UnusableFileError, translate_io_errors
from srf_studio.files.formats import OME_ZARR, is_zarr_directory

_TEMPORARY_SUFFIX = ".srf-part"
_STALE_AGE_SECONDS = 3600
_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 1, 2)


@contextmanager
def write_atomically(target: PathLike, *, source_mode: int | None = None) -> Iterator[Path]:
    """Yield an empty temporary file beside `target`; rename it to `target` on success.

    The file never grants other users more than `source_mode` or an existing `target` does.
    """
    path = Path(os.path.realpath(target))
    temporary_path = _create_temporary_name(path)
    check_writable(target)
    max_mode = 0o777 if source_mode is None else source_mode | 0o600
    with translate_io_errors("write", target):
        target_mode = path.stat().st_mode & max_mode if path.exists() else None
        try:
            temporary_path.touch(0o666 & max_mode if target_mode is None else 0o600)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            if target_mode is not None:
                with suppress(OSError):  # The file system may not support modes.
                    temporary_path.chmod(target_mode)
            _replace_with_retries(temporary_path, path)
        finally:
            with suppress(OSError):
                temporary_path.unlink()


@contextmanager
def write_directory_atomically(
    target: PathLike, *, source_mode: int | None = None
) -> Iterator[Path]:
    """Like `write_atomically`, for a directory. An existing `target` is removed only on success."""
    path = Path(os.path.realpath(target))
    container = _create_temporary_name(path)
    check_writable(target)
    max_mode = 0o777 if source_mode is None else source_mode | 0o600
    with translate_io_errors("write", target):
        max_mode &= path.stat().st_mode if path.exists() else 0o777
        new_path = container / "new"
        # Its name is not a temporary one, so a crash between the renames cannot lose it.
        backup_path = path.with_name(f"{path.stem}-{secrets.token_hex(4)}{path.suffix}")
        try:
            container.mkdir(0o700)
            new_path.mkdir()
            yield new_path
            for member in (new_path, *new_path.rglob("*")):
                search_bits = (max_mode & 0o444) >> 2 if member.is_dir() else 0
                with suppress(OSError):  # The file system may not support modes.
                    member.chmod(member.stat().st_mode & (max_mode | search_bits))
            if path.exists():
                _replace_with_retries(path, backup_path)
            try:
                _replace_with_retries(new_path, path)
            finally:
                if backup_path.exists():
                    backup_path.replace(container / "old" if path.exists() else path)
        finally:
            shutil.rmtree(container, ignore_errors=True)


def _create_temporary_name(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}{_TEMPORARY_SUFFIX}")


def _replace_with_retries(source: Path, target: Path) -> None:
    """Rename `source`. On Windows that fails while a virus scanner has either file open."""
    for delay in _RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def remove_stale_temporary_files(directory: Path) -> None:
    """Remove temporary files older than `_STALE_AGE_SECONDS`, left by killed processes."""
    for path in directory.glob(f".*{_TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STALE_AGE_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def check_writable(target: PathLike) -> None:
    """Raise OSError unless `target` is a writable regular file or OME-Zarr, or can be created.

    A rename checks only the directory's permissions, and would replace even a device file.
    """
    path = Path(os.path.realpath(target))
    with translate_io_errors("write", target):
        if not path.parent.is_dir():
            raise UnusableFileError(f"there is no directory {path.parent}")
        if Path(target).suffix.lower() in OME_ZARR.extensions:
            if path.exists() and not is_zarr_directory(path) and any(path.iterdir()):
                raise UnusableFileError("it is a directory with other content")
        elif path.exists() and not path.is_file():
            raise UnusableFileError(
                "it is a directory" if path.is_dir() else "it is a special file"
            )
        if not all(
            os.access(checked_path, os.W_OK)
            for checked_path in (path, path.parent)
            if checked_path.exists()
        ):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
