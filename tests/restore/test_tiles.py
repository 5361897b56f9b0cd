import numpy as np
import pytest

from srf_studio.core.arrays import Rect
from srf_studio.restore import tiles


@pytest.mark.parametrize("cores", [1, 2, 6, 64])
def test_parallel_tiles_partition_region_within_size_limit(cores, monkeypatch):
    monkeypatch.setattr(tiles, "get_core_count", lambda: cores)
    shapes = np.exp(np.random.default_rng(cores).uniform(0, 8, (20, 2))).astype(int).tolist()
    for height, width in shapes:
        covered = np.zeros((height + 5, width + 3), np.uint8)
        for tile in tiles.plan_parallel_tiles(Rect(5, 3, *covered.shape), 256, 8, 16):
            covered[tile.slices] += 1
            assert tile.size <= 1.4 * 256**2
        assert covered[5:, 3:].all()
        assert covered.sum() == height * width


@pytest.mark.parametrize(
    ("shape", "frames", "count"),
    [((321, 481), 1, 2), ((321, 481), 20, 1), ((550, 1300), 1, 2), ((90, 90), 1, 1)],
)
def test_tile_count_on_two_cores(shape, frames, count, monkeypatch):
    monkeypatch.setattr(tiles, "get_core_count", lambda: 2)
    assert len(tiles.plan_parallel_tiles(Rect.from_shape(shape), 600, 8, 32, frames)) == count
