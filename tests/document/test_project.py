"""Projects and autosaves round-trip exactly, or raise an error that names the cause."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from srf_studio import Picture, estimate_noise, write
from srf_studio.core.arrays import Rect
from srf_studio.core.metadata import StackHeader
from srf_studio.document.autosave import Autosave, find_orphaned_autosaves, get_autosave_directory
from srf_studio.document.document import Document
from srf_studio.document.loading import MANIFEST
from srf_studio.document.project import save_project
from srf_studio.document.saving import open_document
from srf_studio.pipeline.node import create_node
from srf_studio.restore.progress import run_to_completion


@pytest.fixture
def document(noisy_ramp):
    pixels = noisy_ramp[:12, :12]
    picture = Picture.from_image(pixels).with_other_pages([Picture.from_image(pixels[..., 0])])
    header = StackHeader("imagej", "unit=µm", pixels.shape, ">", b"\xff\0", (2,))
    document = Document(picture.with_metadata(icc=b"\xfe\xff", resolution=(72, 96), stack=header))
    options = {"strength": np.float32(0.5), "noise": estimate_noise(noisy_ramp), "opacity": 0.75}
    document.append_node(create_node("denoise", options | {"mask": np.tri(12)}))
    document.edit_mask("Brush <b>", Rect(1, 2, 5, 9), True)
    document.append_node(create_node("crop", {"rect": (2, 1, 12, 10)}))
    run_to_completion(document.render_picture())
    document.seek_history(2)
    run_to_completion(document.render_picture())
    return document


def summarize_document(document):
    return (
        [page.pixels.tobytes() for page in (document.original, *document.original.other_pages)],
        document.original.metadata,
        document.picture.pixels.tobytes(),
        document.get_mask().tobytes(),
        [(edit.label, edit.nodes, [node.id for node in edit.nodes]) for edit in document.edits],
        document.position,
    )


def test_project_round_trip(tmp_path, document):
    save_project(document, tmp_path / "a.srfproject")
    reopened = open_document(tmp_path / "a.srfproject")
    assert summarize_document(reopened) == summarize_document(document)
    assert not document.modified
    assert not reopened.modified


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_project_of_a_private_image_is_private(tmp_path, noisy_ramp):
    write(tmp_path / "a.png", noisy_ramp)
    (tmp_path / "a.png").chmod(0o600)
    save_project(open_document(tmp_path / "a.png"), tmp_path / "a.srfproject")
    assert (tmp_path / "a.srfproject").stat().st_mode & 0o077 == 0


def test_corrupt_project_is_rejected_or_loads_unchanged(tmp_path, document):
    path, generator = tmp_path / "a.srfproject", np.random.default_rng(0)
    save_project(document, path)
    original_bytes, messages = path.read_bytes(), []
    for attempt in range(200):
        data, offset = bytearray(original_bytes), generator.integers(len(original_bytes))
        data[offset] ^= 1 << generator.integers(8)
        path.write_bytes(data if attempt % 5 else data[:offset])
        try:
            assert summarize_document(open_document(path)) == summarize_document(document)
        except OSError as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert all(text.startswith("Can't read a.srfproject: ") for text in messages)


@pytest.mark.parametrize(
    ("key_path", "value", "cause"),
    [
        (["version"], 3, "needs a newer SRF Studio"),
        (["format"], "other", "not an SRF Studio project"),
        (["position"], 9, "damaged"),
        (["id"], "../../other", "id is wrong"),
        (["pages", 0, "dtype"], "|O", "dtype is wrong"),
        (["pages", 0, "shape"], [10**5, 10**5, 3], "the limit is 500"),
        (["pages", 0, "shape"], [12, 11, 3], "damaged"),
        (["pages", 0, "samples"], ["grey"], "damaged"),
        (["nodes", 0, "node", "parameters", "strength"], -1, "strength must be a number"),
        (["nodes", 0, "node", "operation"], "magic", "no operation 'magic'"),
        (["nodes", 0, "node", "mask", "data", "data"], "../other", "damaged"),
        (["nodes", 0, "node", "mask", "region"], [0, 0, 5, 5], "mask data does not match"),
        (["nodes", 1, "node", "parameters", "rect"], [0, 0, 99, 99], "rect"),
        (["results", 0, "deltas", 0, 0], [7], "damaged"),
        (["results", 0, "parent"], 5, "damaged"),
        (["edits", 1, "selection_changes", 0, "deltas", 0, 1], [-3, 2, 1, 9], "damaged"),
        (["edits", 2, "selection_changes", 1, "size"], [11, 11], "damaged"),
    ],
)
def test_invalid_manifest_is_rejected(tmp_path, document, key_path, value, cause):
    path = tmp_path / "a.srfproject"
    save_project(document, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    member_name = f"{document.id}.pages" if key_path[0] == "pages" else MANIFEST
    manifest = parent = json.loads(members[member_name])
    for key in key_path[:-1]:
        parent = parent[key]
    parent[key_path[-1]] = value
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {member_name: json.dumps(manifest)}).items():
            archive.writestr(name, data)
    with pytest.raises(OSError, match=cause):
        open_document(path)


CRASH_SCRIPT = """
import os, sys
from pathlib import Path
from srf_studio.document.autosave import Autosave
from srf_studio.document.saving import open_document
from srf_studio.pipeline.node import create_fixed_node

document, autosave = open_document(sys.argv[1]), Autosave()
for divisor in (2, 3):
    result = document.original.with_pixels(document.original.pixels // divisor)
    document.append_node(create_fixed_node("Step", document.original, result))
    list(document.render_picture())
    autosave.save_document(document)
    document.seek_history(0)
    # The second autosave exits just before its manifest would replace the first one.
    rename = Path.replace
    Path.replace = lambda self, to: os._exit(9) if to.suffix == ".json" else rename(self, to)
"""


def test_last_complete_autosave_is_recovered_after_crash(tmp_path, noisy_ramp):
    write(tmp_path / "a.png", noisy_ramp)
    assert subprocess.run([sys.executable, "-c", CRASH_SCRIPT, tmp_path / "a.png"]).returncode == 9
    (orphan,) = find_orphaned_autosaves()
    assert find_orphaned_autosaves() == []  # Another window is not offered the same.
    document = orphan.recover_document()
    assert document.modified
    assert orphan.path == document.path == tmp_path / "a.png"
    np.testing.assert_array_equal(document.picture.pixels, noisy_ramp // 2)
    orphan.autosave.delete_files()
    assert not list(get_autosave_directory().iterdir())


def test_autosave_is_incremental_and_deleted_after_save(tmp_path, document):
    autosave = Autosave()
    autosave.save_document(document)
    assert find_orphaned_autosaves() == []
    before = {path.name: path.stat().st_ino for path in autosave.directory.glob("*.pixels")}
    document.edit_mask("Brush", Rect(0, 0, 2, 2), True)
    autosave.save_document(document)
    after = {path.name: path.stat().st_ino for path in autosave.directory.glob("*.pixels")}
    assert len(after) == len(before) - 1  # The undone step is gone.
    assert after.items() <= before.items()
    save_project(document, tmp_path / "a.srfproject")
    autosave.save_document(document)
    assert not list(get_autosave_directory().iterdir())


def test_full_disk_keeps_last_project_and_autosave(tmp_path, document, full_disk):
    autosave, path = Autosave(), tmp_path / "a.srfproject"
    autosave.save_document(document)
    save_project(document, path)
    saved, manifest = summarize_document(document), (autosave.directory / MANIFEST).read_bytes()
    document.edit_mask("Brush", Rect(0, 0, 2, 2), True)
    for save in (lambda: save_project(document, path), lambda: autosave.save_document(document)):
        with full_disk(500), pytest.raises(OSError, match="file too large"):
            save()
    assert document.modified
    assert summarize_document(open_document(path)) == saved
    assert (autosave.directory / MANIFEST).read_bytes() == manifest
