import cv2
import numpy as np
import pytest

from srf_studio.restore.holes import find_hole_groups


@pytest.mark.parametrize("seed", range(6))
def test_each_masked_pixel_is_in_exactly_one_group(seed):
    random, mask = np.random.default_rng(seed), np.zeros((700, 900), np.uint8)
    for width in random.choice([1, 3, 8, 40], 1 + seed).tolist():
        cv2.line(mask, *random.integers(-50, 900, (2, 2)).tolist(), 1, width)
    counts = np.zeros_like(mask)
    for group in find_hole_groups(mask.view(bool)):
        assert group.hole.any()
        counts[group.region.slices] += group.hole
    np.testing.assert_array_equal(counts, mask)


def test_only_long_diagonal_scratch_is_split():
    long, short = (
        cv2.line(np.zeros((500, 500), np.uint8), (0, 0), (end, end), 1, 3).view(bool)
        for end in (499, 150)
    )
    assert sum(group.region.size for group in find_hole_groups(long)) < 0.3 * long.size
    assert len(find_hole_groups(short)) == 1


def test_long_band_is_wide_and_short_blob_is_not():
    mask = np.zeros((200, 900), bool)
    mask[20:44, 10:890] = mask[120:144, 100:130] = True
    *band, blob = find_hole_groups(mask)
    assert not blob.is_wide
    assert [group.phase for group in band] == [0, 0, 1]


def test_thin_branch_of_a_wide_hole_is_narrow():
    mask = np.zeros((200, 300), bool)
    mask[50:110, 20:80] = mask[78:81, 80:280] = True
    trunk, branch = find_hole_groups(mask)
    assert (branch.is_wide, trunk.is_wide) == (False, True)
    assert trunk.region.right < 95
