"""Invariants that hold for every registered operation."""

import json
import pickle

import numpy as np
import pytest

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.operations import get_operation, list_operations
from srf_studio.pipeline.node import create_node
from srf_studio.pipeline.records import NodeRecord
from srf_studio.pipeline.render import render_pipeline
from srf_studio.pipeline.steps import plan_steps
from srf_studio.restore.progress import run_to_completion

# Options for operations whose defaults would leave the test image unchanged.
EXAMPLE_OPTIONS = {
    "clone": {"row_offset": 10},
    "crop": {"rect": (2, 3, 44, 60)},
    "deconvolve": {"psf": np.outer([1, 2, 1], [1, 2, 1]) / 16},
    "levels": {"black": 0.01, "gamma": 1.5},
    "remove_defects": {"sensitivity": 0.9},
    "rotate": {"angle": 3},
    "sharpen": {"radius": 1},
}
# `develop` needs a RAW file, and has its own tests.
NAMES = [name for name in list_operations() if name != "develop"]
MASKED_NAMES = [name for name in NAMES if get_operation(name).mask_role != "none"]
HOLE_NAMES = [name for name in NAMES if get_operation(name).mask_role == "hole"]
MASK_REGION = Rect(12, 20, 32, 44)


@pytest.fixture
def image(noisy_ramp):
    noisy_ramp[20:23, 30:33] = 255
    return noisy_ramp


def create_example_node(name, *, is_masked=False, **options):
    if is_masked or name in HOLE_NAMES:
        options["mask"] = np.zeros((48, 64), bool)
        options["mask"][MASK_REGION.slices] = True
    return create_node(name, EXAMPLE_OPTIONS.get(name, {}) | options)


@pytest.mark.parametrize("name", list_operations())
def test_parameters_have_descriptions(name):
    fields = get_operation(name).parameter_type.describe_fields()
    assert [field.name for field in fields if not (field.description or field.hints.hidden)] == []


@pytest.mark.parametrize("name", NAMES)
def test_node_survives_json_and_pickle(name):
    node = create_example_node(name, is_masked=name in MASKED_NAMES)
    record = NodeRecord.model_validate_json(NodeRecord.from_node(node).model_dump_json())
    assert record.to_node() == node == pickle.loads(pickle.dumps(node))


@pytest.mark.parametrize("name", NAMES)
def test_output_matches_spec_history_and_preview(name, image):
    image.flags.writeable = False
    source, node = srf.Picture.from_image(image), create_example_node(name)
    result = srf.apply_pipeline(source, [node])
    spec = plan_steps(source, [node])[0].output_spec
    assert (result.pixels.shape, result.pixels.dtype) == (spec.shape, image.dtype)
    assert not np.array_equal(result.pixels, image)
    assert [json.loads(entry)["job"] for entry in result.metadata.history] == [name]
    region = Rect(16, 24, 40, 56)
    preview = run_to_completion(render_pipeline(source, [node], region=region))
    np.testing.assert_allclose(preview.pixels, result.pixels[region.slices].astype(int), atol=1)


@pytest.mark.parametrize("name", MASKED_NAMES)
def test_mask_and_opacity_scale_the_change(name, image):
    source = image.astype(np.float32) / 255
    full, half = (
        srf.apply_pipeline(source, [create_example_node(name, is_masked=True, opacity=opacity)])
        for opacity in (1, 0.5)
    )
    assert full.dtype == np.float32
    np.testing.assert_allclose(half, (full + source) / 2, atol=1e-5)
    assert not np.array_equal(full, source)
    full[MASK_REGION.slices] = source[MASK_REGION.slices]
    assert full.tobytes() == source.tobytes()


@pytest.mark.parametrize("name", MASKED_NAMES)
def test_empty_mask_returns_the_same_bits(name, image):
    options = EXAMPLE_OPTIONS.get(name, {}) | {"mask": np.zeros(image.shape[:2])}
    assert srf.apply_pipeline(image, [(name, options)]).tobytes() == image.tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_nan_does_not_spread(name, image):
    source = image[..., 0].astype(np.float32) / 255
    source[8, 10] = np.nan
    result = srf.apply_pipeline(source, [create_example_node(name)])
    assert 1 <= np.isnan(result).sum() <= np.ceil(result.size / source.size)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("crop", *HOLE_NAMES)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 5)])
def test_tiny_constant_image_stays_constant(name, shape):
    result = srf.apply_pipeline(np.full(shape, 900, np.uint16), [create_example_node(name)])
    assert (result.dtype, np.ptp(result)) == (np.uint16, 0)
