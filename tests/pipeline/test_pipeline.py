"""What the pipeline does for every operation: rounding, masks, frames, axes and dtype."""

import numpy as np
import pytest
from pydantic import Field

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import ArrayParameter, Parameters
from srf_studio.operations import register_operation, unregister_operation
from srf_studio.operations.operation import Operation
from srf_studio.pipeline.node import create_node


class AffineParameters(Parameters):
    gain: float = Field(default=1, ge=0, le=100)
    offsets: ArrayParameter | None = None


def render_affine(request, parameters):
    offsets = 0 if parameters.offsets is None else parameters.offsets
    return request.process_tiles(
        lambda frame, tile: request.read_pixels(frame, tile) * parameters.gain + offsets, 16
    )


@pytest.fixture(autouse=True)
def _register_affine_operation():
    register_operation("affine", "scale", Operation("Affine", AffineParameters, render_affine))
    yield
    unregister_operation("affine")


def test_rounding_errors_do_not_accumulate():
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    steps = [("affine", {"gain": 0.05}), ("rotate", {"angle": 360}), ("affine", {"gain": 20})]
    np.testing.assert_array_equal(srf.apply_pipeline(ramp, steps), ramp)


def test_denoised_counts_keep_their_total_through_later_nodes():
    counts = np.random.default_rng(0).poisson(0.05, (96, 96)).astype(np.uint16)
    steps = [("denoise", {}), ("rotate", {"angle": 90}), ("affine", {"gain": 1})]
    assert srf.apply_pipeline(counts, steps).mean() == pytest.approx(counts.mean(), rel=0.03)


def test_second_masked_denoise_cleans_the_other_half(noisy_ramp):
    # Noise is measured inside a mask only if it covers at least 48×48 pixels.
    image = np.vstack([noisy_ramp, noisy_ramp[::-1]])
    left = np.broadcast_to(np.arange(64) < 32, image.shape[:2])
    result = srf.apply_pipeline(image, [("denoise", {"mask": mask}) for mask in (left, ~left)])
    assert result[:, :24].std(axis=0).mean() < 4
    assert result[:, 40:].std(axis=0).mean() < 4


def test_mask_of_the_source_size_follows_earlier_geometry():
    image, mask = np.full((20, 30), 10, np.uint8), np.zeros((20, 30), bool)
    mask[5:8, 10:20] = True
    last_step = ("affine", {"gain": 2, "mask": MaskLayer.from_array(mask)})
    steps = [("crop", {"rect": (2, 12, 20, 28)}), ("rotate", {"angle": 90}), last_step]
    np.testing.assert_array_equal(srf.apply_pipeline(image, steps) == 20, np.rot90(mask[2:, 12:28]))


@pytest.mark.parametrize("feather", [4, 20])
def test_feather_is_monotonic_seamless_and_inside_the_mask(feather):
    mask = MaskLayer.from_region(np.ones((40, 50), bool), Rect(0, 30, 40, 80), (40, 80), feather)
    result = srf.apply_pipeline(np.ones((40, 80)), [("affine", {"gain": 2, "mask": mask})])
    np.testing.assert_allclose(result, np.broadcast_to(result[0], result.shape), atol=1e-6)
    assert (result[0, :30] == 1).all()
    slopes = np.diff(result[0, 29 : 30 + feather]) * feather
    assert 0 <= slopes.min() < slopes.max() < 2.5
    np.testing.assert_allclose(result[0, 30 + feather :], 2, atol=1e-6)


def test_soft_mask_weights_blend_linearly():
    weights = np.array([[0, 51, 255]], np.uint8)
    step = ("affine", {"gain": 2, "mask": MaskLayer.from_array(weights)})
    assert srf.apply_pipeline(np.full((1, 3), 100, np.uint8), [step]).tolist() == [[100, 120, 200]]


def test_feathered_hole_is_filled_completely():
    image = np.full((32, 32), 100, np.uint8)
    image[14:18, 14:18] = 255
    step = ("inpaint", {"mask": MaskLayer.from_array(image == 255, feather=3)})
    assert (srf.apply_pipeline(image, [step]) == 100).all()


def test_frames_and_frame_masks_select_pixels():
    node = create_node("affine", {"gain": 2, "frames": [0, 2]})
    node = node.with_changes(frame_masks=(((2,), MaskLayer.from_array(np.array([[True, False]]))),))
    result = srf.apply_pipeline(np.ones((3, 1, 2), np.uint8), [node], axes="TYX")
    assert result[:, 0].tolist() == [[2, 2], [1, 1], [2, 1]]


def test_axes_in_any_order_are_restored(random_pixels):
    image, estimates = random_pixels((3, 6, 2, 5)), []
    result = srf.apply_pipeline(
        image,
        [("crop", {"rect": (1, 2, 4, 6)}), ("affine", {"offsets": [0, 0, 300]})],
        axes="SXTY",
        dtype="float32",
        progress=lambda completed_count, total_count, estimate: estimates.append(estimate),
    )
    expected = (image[:, 2:6, :, 1:4] + np.reshape([0, 0, 300], (3, 1, 1, 1))).astype(np.float32)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(estimates[-1], expected, strict=True)


def test_float_dtype_keeps_fractions_of_earlier_nodes():
    steps = [("affine", {"gain": 0.25}), ("affine", {"mask": np.zeros((1, 1))})]
    result = srf.apply_pipeline(np.array([[5]], np.uint8), steps, dtype=np.float32)
    assert result[0, 0] == pytest.approx(1.25, abs=0.004)


def test_empty_or_disabled_pipeline_returns_a_copy(noisy_ramp):
    for steps in ([], [("affine", {"gain": 2, "enabled": False})]):
        result = srf.apply_pipeline(noisy_ramp, steps)
        np.testing.assert_array_equal(result, noisy_ramp, strict=True)
        assert not np.shares_memory(result, noisy_ramp)


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([("blur", {})], {}, "no operation 'blur'; choose from .*denoise"),
        ([("affine", 2)], {}, r"Each step must be \(name, parameter dict\)"),
        ([("affine", {"gain": -1})], {}, "gain must be a number from 0 to 100, not -1"),
        ([("affine", {"gian": 1})], {}, "gian is not a known setting"),
        ([("affine", {"offsets": "none"})], {}, "offsets must be a numeric array"),
        ([("affine", {"opacity": 2})], {}, "opacity must be a number from 0 to 1"),
        ([("affine", {"frames": [1]})], {}, r"no frame \(1,\)"),
        ([("affine", {"mask": np.ones((2, 3))})], {}, "mask is 3×2 pixels"),
        ([("crop", {"mask": np.ones((4, 4))})], {}, "crop takes no mask"),
        (["inpaint"], {}, "inpaint needs a mask"),
        ([], {"axes": "TYX"}, r"do not match an image of shape \(4, 4\)"),
        ([], {"axes": "YY"}, "axes must be distinct letters"),
        ([], {"dtype": "text"}, "dtype must be an integer or float type"),
        ([], {"dtype": "uint8"}, "uint8 cannot hold the image's value 65535"),
        ([], {"dtype": "float16"}, "float16 cannot hold"),
    ],
)
def test_invalid_input_error_names_the_cause(steps, options, message):
    with pytest.raises(srf.InvalidInputError, match=message):
        srf.apply_pipeline(np.full((4, 4), 65535, np.uint16), steps, **options)
