"""Every state of the editable history equals a fresh render, at a cost that follows the edit."""

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import srf_studio as srf
from srf_studio import InvalidInputError, Picture
from srf_studio.core.arrays import Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.document.document import DirtyRegion, Document
from srf_studio.document.project import open_project, save_project
from srf_studio.document.saving import open_image, save_picture
from srf_studio.pipeline.cache import ResultCache
from srf_studio.pipeline.deltas import RegionUpdate
from srf_studio.pipeline.node import create_fixed_node, create_node
from srf_studio.restore.progress import run_to_completion

REGION = Rect(2, 3, 10, 12)


def render_document(document):
    run_to_completion(document.render_picture())
    return document.picture.pixels


def create_box_mask(size, region):
    return MaskLayer.from_region(np.ones(region.shape, bool), region, size)


def set_parameters(document, node, **changes):
    document.update_node(node.id, parameters=node.parameters.with_changes(**changes))


def serialize_state(document):
    masks = [document.get_mask(frame) for frame in document.original.list_frames()]
    return document.nodes, [(mask.shape, mask.tobytes()) for mask in masks]


@pytest.mark.parametrize(("dtype", "memory"), [("u1", 0), ("u2", 2**20), ("f4", 2**20), ("f8", 0)])
def test_random_history_equals_fresh_renders(tmp_path, random_pixels, dtype, memory):
    generator = np.random.default_rng(2)
    original = Picture(random_pixels((2, 20, 30, 3), dtype), "TYXS", ("red", "green", "blue"))
    if original.pixels.dtype.kind == "f":
        original.pixels[0, 5:9] = np.nan
    original_bytes, document = original.pixels.tobytes(), Document(original, memory_budget=memory)
    states = [serialize_state(document)]

    def create_random_region():
        top, left = generator.integers(0, 8, 2).tolist()
        return Rect(top, left, top + generator.integers(1, 6), left + generator.integers(1, 6))

    def apply_random_edit():
        size, nodes = document.get_mask().shape, document.nodes
        node = nodes[generator.integers(len(nodes))] if nodes else None
        match generator.integers(7 if node else 4):
            case 0 | 1:
                mask = create_box_mask(size, create_random_region())
                options = {"gamma": generator.uniform(0.5, 2), "mask": mask, "opacity": 0.9}
                document.append_node(create_node("levels", options))
            case 2:
                document.append_node(create_node("rotate", {"angle": 90}))
            case 3:
                frame, region = [None, (0,), (1,)][generator.integers(3)], create_random_region()
                bits = generator.random(region.shape) < 0.5
                document.edit_mask("Brush", region, bits, frame)
                assert np.array_equal(document.get_mask(frame or (1,))[region.slices], bits)
            case 4:
                document.update_node(node.id, enabled=not node.enabled)
            case 5:
                document.move_node(node.id, generator.integers(len(nodes)))
            case 6:
                document.remove_node(node.id)

    for _ in range(30):
        if generator.random() < 0.25:
            document.seek_history(generator.integers(max(len(states) - 4, 0), len(states)))
        else:
            apply_random_edit()
            states[document.position :] = [serialize_state(document)]
        assert serialize_state(document) == states[document.position]
        expected = srf.apply_pipeline(original, document.nodes).pixels
        np.testing.assert_array_equal(render_document(document), expected, strict=True)
    assert original.pixels.tobytes() == original_bytes
    save_project(document, tmp_path / "a.srfproject")
    reopened = open_project(tmp_path / "a.srfproject")
    assert reopened.is_rendered
    assert reopened.picture.pixels.tobytes() == document.picture.pixels.tobytes()
    for position in generator.permutation(len(states)):
        reopened.seek_history(position)
        assert serialize_state(reopened) == states[position]


def test_halving_an_early_denoise_after_reopening_keeps_later_heals(tmp_path, noisy_ramp):
    image = noisy_ramp.copy()
    image[20:23, 30:33] = 255
    image[5:10, 5:10] = image[35:40, 50:55] = 40
    document, dust = Document(Picture.from_image(image)), srf.detect_defects(image, sensitivity=0.9)
    heals = [create_box_mask(dust.shape, Rect(*box)) for box in [(4, 4, 11, 11), (34, 49, 41, 56)]]
    assert dust[21, 31]

    def list_steps(strength):
        heal_steps = [("inpaint", {"mask": mask.to_array()}) for mask in heals]
        return [("inpaint", {"mask": dust}), ("denoise", {"strength": strength}), *heal_steps]

    for step in list_steps(1):
        document.append_node(create_node(*step))
        render_document(document)
    save_project(document, tmp_path / "a.srfproject")
    reopened = open_project(tmp_path / "a.srfproject")
    set_parameters(reopened, reopened.nodes[1], strength=0.5)
    result = render_document(reopened).astype(int)
    assert np.abs(result - srf.apply_pipeline(image, list_steps(0.5))).max() <= 1
    assert np.abs(result - document.picture.pixels).mean() > 2
    assert result[35:40, 50:55].mean() > 140
    reopened.seek_history(reopened.position - 1)
    assert reopened.is_render_fast()
    np.testing.assert_array_equal(render_document(reopened), document.picture.pixels)


def test_preview_of_an_early_node_equals_its_full_result(noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    steps = [("levels", {"gamma": 1.3}), ("levels", {"black": 50}), ("rotate", {"angle": 90})]
    document.set_nodes("Preset", [create_node(*step) for step in steps])
    render_document(document)
    node = create_node("levels", {"black": 80})
    preview = run_to_completion(document.render_preview(1, node, REGION))
    expected = srf.apply_pipeline(noisy_ramp, [steps[0], node])
    np.testing.assert_array_equal(preview, expected[REGION.slices])
    disabled = run_to_completion(
        document.render_preview(1, node.with_changes(enabled=False), REGION)
    )
    np.testing.assert_array_equal(disabled, document.get_input(1).pixels[REGION.slices])
    assert document.is_rendered


def test_masks_rects_and_selection_follow_an_edited_crop():
    document = Document(Picture.from_image(np.full((40, 50), 100, np.uint8)))
    document.append_node(crop := create_node("crop", {"rect": (10, 10, 40, 50)}))
    mask = create_box_mask((30, 40), Rect(5, 5, 7, 8))
    document.append_node(create_node("levels", {"white": 127.5, "mask": mask}))
    document.append_node(create_node("crop", {"rect": (2, 2, 20, 20)}))
    document.edit_mask("Brush", Rect(1, 1, 2, 2), True)
    before = render_document(document).copy()
    set_parameters(document, crop, rect=(4, 7, 40, 50))
    np.testing.assert_array_equal(render_document(document), before)
    assert document.get_node_mask(1).region == Rect(11, 8, 13, 11)
    document.remove_node(document.nodes[2].id)
    assert np.argwhere(document.get_mask()).tolist() == [[9, 6]]


def test_impossible_edit_changes_nothing(noisy_ramp):
    original = Picture.from_image(noisy_ramp)
    document = Document(original)
    document.append_node(
        create_fixed_node("Noise", original, original.with_pixels(noisy_ramp // 2))
    )
    nodes = document.nodes
    with pytest.raises(InvalidInputError, match="Noise holds fixed pixels"):
        document.set_nodes("Rotate", [create_node("rotate", {"angle": 180}), *nodes])
    with pytest.raises(InvalidInputError, match="inpaint needs a mask"):
        document.append_node(create_node("inpaint"), [RegionUpdate(None, REGION, True)])
    assert (document.nodes, len(document.edits), document.has_selection) == (nodes, 1, False)


def test_merged_edits_are_one_undo_entry(noisy_ramp):
    document, node = Document(Picture.from_image(noisy_ramp)), create_node("levels")
    document.edit_mask("Brush", REGION, True)
    document.append_node(node, [RegionUpdate(None, REGION, False)])
    for opacity in (0.8, 0.6):
        document.update_node(node.id, opacity=opacity, merge=True)
    assert (len(document.edits), document.nodes[0].opacity) == (2, 0.6)
    document.discard_last_edit()
    assert (len(document.edits), document.nodes, document.has_selection) == (1, (), True)


def test_cancelled_render_changes_nothing_and_prefetched_render_computes_nothing(noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    node = create_node("levels", {"gamma": 2, "mask": np.tri(48, 64)})
    document.append_node(node)
    updates = document.render_picture()
    next(updates)
    updates.close()
    assert not document.is_rendered
    np.testing.assert_array_equal(document.picture.pixels, noisy_ramp)
    document.discard_last_edit()
    run_to_completion(document.prefetch_nodes([node]))
    document.append_node(node)
    assert list(document.render_picture()) == []
    assert document.is_rendered


def test_render_restarts_if_the_pipeline_is_edited_meanwhile(noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    document.append_node(create_node("levels", {"gamma": 2}))
    updates = document.render_picture()
    next(updates)
    document.seek_history(0)
    assert run_to_completion(updates) == ()
    np.testing.assert_array_equal(document.picture.pixels, noisy_ramp)


def test_edit_memory_scales_with_region_size():
    original = Picture.from_image(np.zeros((3000, 3000), np.uint8))
    document, ones = Document(original), original.with_pixels(np.ones((3000, 3000), np.uint8))
    node = create_fixed_node("Heal", original, ones, [((), REGION)])
    assert node.content_key
    tracemalloc.start()
    document.edit_mask("Brush", REGION, True)
    changes = document.append_node(node, [RegionUpdate(None, REGION, False)])
    changes += run_to_completion(document.render_picture())
    document.seek_history(0)
    assert document.is_render_fast()
    render_document(document)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert changes == (DirtyRegion("mask", None, REGION), DirtyRegion("picture", (), REGION))
    assert peak < 200_000


def test_result_storage_is_bounded_and_evicted_results_are_recomputed(random_pixels):
    document = Document(Picture.from_image(random_pixels((100, 100))), memory_budget=200_000)
    document.cache = ResultCache(document.original, document.store, unused_budget=25_000)
    document.append_node(node := create_node("levels", {"gamma": 2}))
    first = render_document(document).copy()
    for black in range(1, 10):
        set_parameters(document, node, black=black)
        render_document(document)
    assert 0 < document.store.bytes_in_memory <= 60_000
    document.seek_history(1)
    assert not document.is_render_fast()
    np.testing.assert_array_equal(render_document(document), first)


def test_results_beyond_the_memory_budget_go_to_disk(random_pixels):
    document = Document(Picture.from_image(random_pixels((100, 100))), memory_budget=25_000)
    document.set_nodes("Preset", [create_node("levels", {"gamma": 1.1}) for _ in range(10)])
    render_document(document)
    assert 0 < document.store.bytes_in_memory <= 25_000
    document.seek_history(0)
    np.testing.assert_array_equal(render_document(document), document.original.pixels)


def test_full_disk_leaves_picture_unchanged(random_pixels, full_disk):
    document = Document(Picture.from_image(random_pixels((200, 200))), memory_budget=0)
    document.append_node(create_node("rotate", {"angle": 180}))
    with full_disk(1000), pytest.raises(OSError, match="Can't keep the undo history"):
        render_document(document)
    np.testing.assert_array_equal(document.picture.pixels, document.original.pixels)
    np.testing.assert_array_equal(render_document(document), document.original.pixels[::-1, ::-1])


def test_snapshot_and_inputs_are_isolated_from_later_edits(noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    document.append_node(create_node("levels", {"gamma": 2}))
    expected = render_document(document).copy()
    with document.take_snapshot() as (picture, state):
        node_input = document.get_input(1)
        document.append_node(create_node("levels", {"black": 50}))
        assert not np.array_equal(render_document(document), expected)
        np.testing.assert_array_equal([picture.pixels, node_input.pixels], [expected] * 2)
    document.mark_saved(state)
    assert document.modified


def test_save_renders_and_records_enabled_nodes_and_clears_modified(tmp_path, noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    document.append_node(create_node("rotate", {"angle": 90}))
    document.append_node(create_node("levels", {"gamma": 2, "enabled": False}))
    save_picture(document, tmp_path / "a.png")
    assert not document.modified
    np.testing.assert_array_equal(srf.read(tmp_path / "a.png").pixels, np.rot90(noisy_ramp))
    with Image.open(tmp_path / "a.png") as image:
        xmp = image.info["xmp"].decode().replace("&quot;", '"')
    (line,) = [part.split("<")[0] for part in xmp.split("<rdf:li>")[1:]]
    assert json.loads(line) == {"job": "rotate", "angle": 90}
    document.seek_history(0)
    assert document.modified


def test_saving_an_image_does_not_mark_an_unapplied_mask_as_saved(tmp_path, noisy_ramp):
    document = Document(Picture.from_image(noisy_ramp))
    document.edit_mask("Brush", REGION, True)
    save_picture(document, tmp_path / "a.png")
    assert document.modified


def test_saving_one_plane_of_a_stack_leaves_it_modified(tmp_path, random_pixels):
    document = Document(Picture(random_pixels((2, 20, 20)), "ZYX", ("grey",)))
    document.append_node(create_node("levels", {"gamma": 2}))
    save_picture(document, tmp_path / "a.png", frame=(1,))
    np.testing.assert_array_equal(srf.read(tmp_path / "a.png").pixels, render_document(document)[1])
    assert document.modified


def test_cancelled_initial_steps_leave_the_document_unmodified(tmp_path, noisy_ramp):
    srf.write(tmp_path / "a.png", noisy_ramp)
    document = open_image(tmp_path / "a.png", [create_node("levels", {"gamma": 2})])
    assert not document.modified
    document.append_node(create_node("levels", {"gamma": 3}))
    assert document.modified
