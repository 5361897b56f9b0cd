"""All supported mask encodings decode to the same boolean mask."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from srf_studio import Picture, write
from srf_studio.files.masks import read_infrared, read_mask

MASK = np.zeros((40, 50), bool)
MASK[5:17, 9:30] = MASK[25:28, 3:45] = MASK[35, 20] = True
MASK_3D = MASK[..., None]
MAX_UINT8 = np.uint8(255)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("one.png", MASK.astype(np.uint8)),
        ("one.webp", MASK.astype(np.uint8)),
        ("byte.png", MASK * np.uint8(255)),
        ("deep.png", MASK * np.uint16(65535)),
        ("float.tif", MASK.astype(np.float32)),
        ("labels.tif", (MASK * np.arange(1, 51) * 20).astype(np.uint16)),
        ("blue.png", MASK_3D * np.uint8([0, 0, 200])),
        ("opaque.png", np.where(MASK_3D, np.uint8(255), np.uint8([0, 0, 0, 255]))),
        (
            "black-on-nothing.png",
            np.where(MASK_3D, np.uint8([0, 0, 0, 255]), np.uint8([9, 9, 9, 0])),
        ),
        (
            "short-layer.png",
            np.dstack([MASK, MASK, MASK, np.indices(MASK.shape)[0] < 38]) * MAX_UINT8,
        ),
        ("sheer-paint.png", MASK_3D * np.uint8([255, 0, 0, 90])),
    ],
)
def test_lossless_mask_encodings(tmp_path, name, pixels):
    write(tmp_path / name, pixels)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK, strict=True)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("quality", [60, 95])
def test_jpeg_ringing_is_not_masked(tmp_path, mode, quality):
    Image.fromarray(MASK).convert(mode).save(tmp_path / "a.jpg", quality=quality)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.jpg"), MASK)


def test_one_bit_mask_round_trips(tmp_path):
    Image.fromarray(MASK).save(tmp_path / "a.png")
    write(tmp_path / "b.png", read_mask(tmp_path / "a.png"))
    np.testing.assert_array_equal(Image.open(tmp_path / "b.png"), MASK * 255)


def test_wrong_size_or_multiple_planes_raise(tmp_path):
    write(tmp_path / "a.png", MASK)
    for reader in (read_mask, read_infrared):
        with pytest.raises(ValueError, match=r"a\.png is 50×40 pixels, but the image is 40×50"):
            reader(tmp_path / "a.png", (50, 40))
    write(tmp_path / "a.tif", Picture(np.zeros((2, 4, 4), np.uint8), "ZYX", ("grey",)))
    with pytest.raises(ValueError, match="has 2 planes"):
        read_mask(tmp_path / "a.tif")


def test_transparent_layer_is_empty_mask(tmp_path):
    write(tmp_path / "a.png", np.tile(np.uint8([255, 255, 255, 0]), (4, 5, 1)))
    assert not read_mask(tmp_path / "a.png").any()


@pytest.mark.parametrize("quality", [40, 70, 95])
@pytest.mark.parametrize("color", [(255, 255, 255), (255, 0, 0)])
def test_jpeg_mask_saved_again_losslessly(tmp_path, quality, color):
    Image.fromarray(MASK_3D * np.uint8(color)).save(tmp_path / "a.jpg", quality=quality)
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), read_mask(tmp_path / "a.jpg"))


def test_feathered_edges_and_small_labels_are_masked(tmp_path):
    feathered = np.asarray(Image.fromarray(MASK * MAX_UINT8).filter(ImageFilter.BoxBlur(1)))
    for values in (feathered, np.uint8(MASK * np.repeat([1, 2, 3, 255, 254], 10))):
        write(tmp_path / "a.png", values)
        np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), values > 0)


def test_cutouts_mask_the_smaller_part(tmp_path, random_pixels):
    photo, black = random_pixels((40, 50, 3)), np.zeros((40, 50, 3), np.uint8)
    for color, is_opaque in ((photo, ~MASK), (photo, MASK), (black, ~MASK)):
        write(tmp_path / "a.png", np.dstack([color, is_opaque * MAX_UINT8]))
        np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), MASK)
    write(tmp_path / "a.png", np.dstack([black + 255, ~MASK * MAX_UINT8]))
    with pytest.raises(ValueError, match="either part could be meant"):
        read_mask(tmp_path / "a.png")
