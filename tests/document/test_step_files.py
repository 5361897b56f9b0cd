"""A step's result follows the content of the files that it reads."""

import os
from dataclasses import replace

import numpy as np
import pytest

import srf_studio as srf
from srf_studio.core.picture import Picture
from srf_studio.document.document import Document
from srf_studio.document.project import open_project, save_project
from srf_studio.fields.model_file import load_model
from srf_studio.pipeline import keys
from srf_studio.pipeline.node import create_node
from srf_studio.restore.progress import run_to_completion

IMAGE = np.random.default_rng(0).integers(60, 200, (24, 32), np.uint8)


def write_psf(path, version):
    srf.write(path, np.float32([[0, 0, 0], [0, 0, 0], [0, 1, version]]))


def write_detector(path, version):
    model = load_model(None, "defects")
    arrays = {
        name: array * (1 - version) if name.startswith("weights/") else array
        for name, array in model.arrays.items()
        if "quantized" not in name  # That graph has its own copy of the weights.
    }
    replace(model, arrays=arrays).save(path)


def create_deconvolution(path):
    return create_node("deconvolve", {"psf": path, "iterations": 3})


def render_pixels(document):
    run_to_completion(document.render_picture())
    return document.picture.pixels.copy()


def create_document(node):
    document = Document(Picture.from_image(IMAGE))
    document.append_node(node)
    render_pixels(document)
    return document


@pytest.fixture
def psf_path(tmp_path):
    write_psf(tmp_path / "psf.tif", 0)
    return tmp_path / "psf.tif"


@pytest.mark.parametrize("name", ["psf.tif", "psf.zarr"])
def test_overwritten_file_recomputes_the_step(tmp_path, name):
    path = tmp_path / name
    write_psf(path, 0)
    node, status = create_deconvolution(path), path.stat()
    document = create_document(node)
    old_pixels = render_pixels(document)
    write_psf(path, 1)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not document.is_rendered
    np.testing.assert_array_equal(render_pixels(document), render_pixels(create_document(node)))
    assert not np.array_equal(document.picture.pixels, old_pixels)


def test_overwritten_model_discards_the_measurements_of_the_input(tmp_path):
    def get_scores():
        return document.cache.get_buffer(document.cache.root).cache[type(node.parameters)][1]

    path = tmp_path / "a.srfmodel"
    write_detector(path, 0)
    node = create_node("remove_defects", {"model": path, "sensitivity": 0})
    document = create_document(node)
    old_scores, status = get_scores(), path.stat()
    write_detector(path, 1)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    render_pixels(document)
    assert not np.array_equal(get_scores(), old_scores)


def test_nested_parameters_count_as_files(tmp_path):
    node = create_node("remove_defects", {"inpaint": {"model": tmp_path / "a.srfmodel"}})
    assert node.file_paths == (tmp_path / "a.srfmodel",)


def test_identical_or_missing_file_keeps_the_result(psf_path):
    document = create_document(create_deconvolution(psf_path))
    psf_path.write_bytes(psf_path.read_bytes())
    assert document.is_rendered
    psf_path.unlink()
    assert document.is_rendered


@pytest.mark.parametrize("is_changed", [False, True])
def test_project_opens_as_saved_and_follows_the_file_after_an_edit(
    tmp_path, psf_path, monkeypatch, is_changed
):
    document = create_document(create_deconvolution(psf_path))
    save_project(document, tmp_path / "a.srfproject")
    if is_changed:
        write_psf(psf_path, 1)
    with monkeypatch.context() as patch:
        patch.setattr(keys, "get_file_digest", lambda path: pytest.fail(f"{path} was accessed"))
        reopened = open_project(tmp_path / "a.srfproject")
        np.testing.assert_array_equal(render_pixels(reopened), document.picture.pixels)
    stored_result = reopened.cache.head
    reopened.append_node(create_node("levels", {"gamma": 2}))
    render_pixels(reopened)
    assert (reopened.cache.head.parent is not stored_result) == is_changed
