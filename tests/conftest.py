"""Fixtures shared by all tests."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from srf_studio.core.threads import get_core_count

MAX_WORKER_COUNT = 4  # Each worker needs over 1 GB of memory.

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# The OpenMP and BLAS threads of PyTorch and NumPy spin-wait, which starves the other workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Resolve `-n auto`. Single files run without workers, which take seconds to start."""
    if not any(Path(argument).is_dir() for argument in config.args):
        return 0
    return min(get_core_count(), MAX_WORKER_COUNT)


@pytest.fixture(autouse=True)
def _isolate_user_directories(tmp_path_factory, monkeypatch):
    """Redirect the user's directories, which contain presets, autosaves and scratch files."""
    home = tmp_path_factory.mktemp("home")
    for name in (
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_STATE_HOME",
        "WIN_PD_OVERRIDE_LOCAL_APPDATA",
    ):
        monkeypatch.setenv(name, str(home / name))


@pytest.fixture
def random_pixels():
    """Return a factory of seeded uniform noise over the dtype's range, or 0 to 1 for floats."""
    generator = np.random.default_rng(0)

    def create_pixels(shape, dtype=np.uint8):
        if np.dtype(dtype).kind == "f":
            return generator.random(shape).astype(dtype)
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    return create_pixels


@pytest.fixture
def noisy_ramp():
    """Return a 48×64 uint8 RGB ramp with Gaussian noise of σ = 12."""
    ramp = np.linspace(60, 190, 64)[None, :, None] + np.array([20, 0, -20])
    noise = np.random.default_rng(1).normal(0, 12, (48, 64, 3))
    return np.clip(np.rint(ramp + noise), 0, 255).astype(np.uint8)


@pytest.fixture
def full_disk():
    """Return a context manager `full_disk(size)` that limits every file to `size` bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit_file_size(size):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    return limit_file_size
