import pytest
from PIL import Image

from srf_studio import Picture


def test_shape_must_match_axes_and_samples(noisy_ramp):
    for pixels in (noisy_ramp[..., 0], noisy_ramp[..., :2], noisy_ramp[None]):
        with pytest.raises(ValueError, match="do not match the axes YXS"):
            Picture.from_image(noisy_ramp).with_pixels(pixels)


@pytest.mark.parametrize("image", ["a.png", Image.new("P", (4, 4)), Image.new("CMYK", (4, 4))])
def test_paths_and_ambiguous_pillow_modes_are_rejected(image):
    with pytest.raises(ValueError, match=r"read\(path\)"):
        Picture.from_image(image)
