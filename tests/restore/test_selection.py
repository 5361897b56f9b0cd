import cv2
import numpy as np
import pytest

import srf_studio as srf
from srf_studio.core.errors import InvalidInputError

ROWS, COLUMNS = np.mgrid[:90, :100]
RADIUS = np.hypot(ROWS - 45, COLUMNS - 50)
IMAGE = np.where((RADIUS < 18)[..., None], (200, 60, 40), (70, 120, 90))
IMAGE = (IMAGE + np.random.default_rng(0).normal(0, 5, IMAGE.shape)).astype(np.uint8)


@pytest.mark.parametrize("outline", [(15, 20, 80, 85), np.hypot(ROWS - 48, COLUMNS - 46) < 33])
@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0] * np.float32(1e-4)])
def test_object_is_selected_with_its_rim(image, outline):
    selection = srf.select_object(image, outline)
    assert selection[RADIUS < 19].all()
    assert not selection[RADIUS > 23].any()


def test_large_object_is_selected_at_a_reduced_size():
    image, radius = (cv2.resize(array, None, fx=6, fy=6) for array in (IMAGE, RADIUS))
    selection = srf.select_object(image, (90, 120, 480, 510))
    assert selection[radius < 17.5].all()
    assert not selection[radius > 21].any()


def test_small_detached_part_is_selected():
    image = np.random.default_rng(0).normal(80, 3, (100, 100, 3)).astype(np.uint8)
    image[40:80, 30:70], image[34:37, 48:53] = (220, 60, 60), (130, 130, 110)
    selection = srf.select_object(image, (20, 20, 90, 80))
    assert selection[34:37, 48:53].all()
    assert not selection[:30].any()


def test_outline_without_an_object_is_returned_whole():
    np.testing.assert_array_equal(srf.select_object(np.ones((90, 100)), RADIUS < 20), RADIUS < 20)
    assert srf.select_object(IMAGE, (-5, -5, 200, 200)).all()


def test_empty_outline_raises():
    with pytest.raises(InvalidInputError, match="outline must enclose"):
        srf.select_object(IMAGE, (200, 200, 300, 300))
