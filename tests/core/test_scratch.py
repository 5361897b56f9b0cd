import mmap
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

import srf_studio as srf
from srf_studio.core import scratch
from srf_studio.files import formats


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"ome": True, "metadata": {"axes": "TYX"}, "compression": "zlib"},
        {"imagej": True, "metadata": {"axes": "TYX"}, "byteorder": ">"},
        {"metadata": None},
    ],
)
def test_large_stack_is_file_backed_from_reading_to_result(tmp_path, monkeypatch, options):
    pixels = np.random.default_rng(0).integers(0, 4000, (6, 20, 30), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    monkeypatch.setattr(formats, "MAX_PIXELS", 20 * 30)
    steps = [("levels", {"gamma": 0.7}), ("rotate", {"angle": 90})]
    source = srf.read(tmp_path / "a.tif")
    result = srf.apply_pipeline(source, steps)
    srf.write(tmp_path / "b.tif", result)
    assert scratch.is_file_backed(source.pixels)
    assert scratch.is_file_backed(result.pixels)
    expected = srf.apply_pipeline(source.with_pixels(pixels), steps).pixels
    assert not scratch.is_file_backed(expected)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), expected)
    monkeypatch.setattr(formats, "MAX_PIXELS", 20 * 30 - 1)
    with pytest.raises(OSError, match="the limit is"):
        srf.read(tmp_path / "a.tif")


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
def test_pages_are_released_and_keep_their_values(scratch_directory):
    array = scratch.allocate_stack((64, mmap.PAGESIZE), np.uint8)
    array[:] = 7

    def get_resident_kilobytes():
        entry = Path("/proc/self/smaps").read_text().split(f"\n{array.ctypes.data:x}-")[1]
        return int(entry.split("Rss:")[1].split()[0])

    deadline = time.monotonic() + 10
    while get_resident_kilobytes():
        assert time.monotonic() < deadline
    assert (array == 7).all()
    assert not list(scratch_directory.iterdir())


def test_stack_larger_than_the_disk_is_refused():
    with pytest.raises(OSError, match=r"needs 1,000,000,000\.0 GB of free space"):
        scratch.allocate_stack((10**6,) * 3, np.uint8)
