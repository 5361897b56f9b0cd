"""Arrays in scratch files, for stacks that may be larger than memory.

Any code can use them as ordinary arrays. While one exists, a thread keeps returning its pages to
the operating system's file cache, so resident memory does not grow with the part already visited.
"""

import errno
import math
import mmap
import os
import shutil
import tempfile
import threading
import time
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.arrays import Array

MAX_IN_MEMORY_BYTES = 192 * 2**20
_RELEASE_INTERVAL_SECONDS = 0.05


def allocate_stack(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros, which are file-backed above `MAX_IN_MEMORY_BYTES`.

    The file is in `TMPDIR` or else the user's cache directory, and is deleted with the array.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count <= MAX_IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    directory = _create_scratch_directory()
    if byte_count > shutil.disk_usage(directory).free:
        raise OSError(
            errno.ENOSPC,
            f"The stack needs {byte_count / 1e9:,.1f} GB of free space in {directory};"
            " set TMPDIR to use another directory",
        )
    with tempfile.TemporaryFile(dir=directory) as file:
        file.truncate(byte_count)
        if hasattr(os, "posix_fallocate"):  # On a full disk, writing to a sparse map is fatal.
            os.posix_fallocate(file.fileno(), 0, byte_count)
        mapping = mmap.mmap(file.fileno(), byte_count)
    if hasattr(mmap, "MADV_DONTNEED"):  # Windows trims mapped pages by itself.
        threading.Thread(target=_release_pages, args=(weakref.ref(mapping),), daemon=True).start()
    return np.ndarray(shape, dtype, mapping)


def allocate_like(reference: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros, from `allocate_stack` if `reference` is file-backed."""
    return (allocate_stack if is_file_backed(reference) else np.zeros)(shape, dtype)


def copy_array(array: Array) -> Array:
    """Return a copy of `array`, which is file-backed if `array` is large and file-backed."""
    copied = allocate_like(array, array.shape, array.dtype)
    copied[...] = array
    return copied


def is_file_backed(array: Array) -> bool:
    base = array.base
    return is_file_backed(base) if isinstance(base, np.ndarray) else isinstance(base, mmap.mmap)


def _create_scratch_directory() -> Path:
    import platformdirs

    # The default temporary directory is in memory on many systems.
    cache_directory = platformdirs.user_cache_path("srf-studio", appauthor=False)
    directory = Path(os.environ.get("TMPDIR") or cache_directory)
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory


def _release_pages(reference: "weakref.ref[mmap.mmap]") -> None:
    """Unmap the resident pages until the mapping is deleted. A shared mapping keeps its data."""
    while (mapping := reference()) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)
        del mapping
        time.sleep(_RELEASE_INTERVAL_SECONDS)
