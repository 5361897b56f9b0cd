"""Files saved by earlier releases must load. Never regenerate them; add files per version."""

import json
from pathlib import Path

import numpy as np

from srf_studio import NoiseProfile, Preset
from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.core.metadata import CENTIMETER, Metadata, StackHeader
from srf_studio.document.project import save_project
from srf_studio.document.saving import open_document
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.settings import DenoiseSettings

DATA_DIRECTORY = Path(__file__).parent
PLANE = PlaneNoise(quiet=[(4, 2, 2)] * 4, typical=[(5, 3, 3)] * 4, knots=(10, 200), factors=(1, 1))
NOISE = NoiseProfile(channels=[PLANE])
SETTINGS = DenoiseSettings(
    method="srf",
    model=Path("mine.srfmodel"),
    quality="best",
    st_update=True,
    rho=2,
    iterations=7,
    cluster=1,
    seed=3,
    sigma=12.5,
    noise=NOISE,
    strength=0.8,
    brightness_amount=0.7,
    colour_amount=0.6,
    grain=0.2,
    hot_pixels=False,
    alpha=0.4,
)
PIXELS = np.arange(2 * 6 * 8 * 3, dtype=np.uint16).reshape(2, 6, 8, 3) * 200


def test_noise_profile_v1_loads():
    assert NoiseProfile.load(DATA_DIRECTORY / "noise-profile-1.json") == NOISE


def test_noise_profile_v2_loads():
    expected = NoiseProfile(channels=[PLANE], dtype="uint16")
    assert NoiseProfile.load(DATA_DIRECTORY / "noise-profile-2.json") == expected


def test_preset_v1_loads():
    settings = SETTINGS.with_changes(model=DATA_DIRECTORY / "mine.srfmodel")
    assert Preset.load(DATA_DIRECTORY / "preset-1.srfpreset") == Preset(
        name="Crépuscule", settings=settings
    )


def test_project_v1_loads_original_image():
    original = open_document(DATA_DIRECTORY / "project-1.srfproject").original
    np.testing.assert_array_equal(original.pixels, PIXELS, strict=True)
    assert (original.axes, original.samples) == ("ZYXS", ("red", "green", "blue"))
    assert [page.pixels.tolist() for page in original.other_pages] == [[[0.5, -2]]]
    assert original.metadata == Metadata(
        format="TIFF",
        icc=b"\xfe\xffICC",
        exif=b"Exif\0\0II",
        xmp=b"<xmp/>",
        iptc=b"\x1c\x02",
        resolution=(40, 50),
        resolution_unit=CENTIMETER,
        text={"Title": "Zoë"},
        png_chunks={"gAMA": b"\0\1\x86\xa0"},
        stack=StackHeader("imagej", "unit=µm", PIXELS.shape, ">", b"\xff\0", (2,), (0, 256)),
        premultiplied=True,
        infrared=True,
        durations=(40, 60),
        loops=2,
        history=("earlier",),
        notes=("A note.",),
    )


def test_project_v1_loads_history():
    document = open_document(DATA_DIRECTORY / "project-1.srfproject")
    assert [edit.label for edit in document.edits] == ["Denoise", "Brush", "Erase", "Inpaint"]
    denoise, inpaint = (json.loads(node.history_entry) for node in document.edits[-1].nodes)
    assert (denoise["job"], denoise["model"], denoise["grain"]) == ("denoise", "mine.srfmodel", 0.2)
    assert "detail" not in denoise
    assert (inpaint["job"], inpaint["method"], inpaint["seed"]) == ("inpaint", "patch", 4)
    pixels, masks = PIXELS // 2, np.zeros((2, 6, 8), bool)
    masks[0, 1:4, 2:7] = masks[1, 2:4, 2:7] = True
    np.testing.assert_array_equal(document.picture.pixels, pixels)
    np.testing.assert_array_equal([document.get_mask((0,)), document.get_mask((1,))], masks)
    document.seek_history(document.position + 1)
    run_to_completion(document.render_picture())
    pixels[1, 2:4, 2:7] = 999
    np.testing.assert_array_equal(document.picture.pixels, pixels)
    document.seek_history(0)
    run_to_completion(document.render_picture())
    np.testing.assert_array_equal(document.picture.pixels, PIXELS)


def test_project_v1_edits_are_editable_fixed_nodes_after_saving_as_v2(tmp_path):
    save_project(open_document(DATA_DIRECTORY / "project-1.srfproject"), tmp_path / "a.srfproject")
    document = open_document(tmp_path / "a.srfproject")
    document.seek_history(len(document.edits))
    document.remove_node(document.nodes[0].id)
    run_to_completion(document.render_picture())
    expected = PIXELS.copy()
    expected[1, 2:4, 2:7] = 999
    np.testing.assert_array_equal(document.picture.pixels, expected)


def test_project_v2_loads():
    document = open_document(DATA_DIRECTORY / "project-2.srfproject")
    levels, crop, rotate = document.nodes
    assert (levels.parameters.white, levels.opacity, levels.frames) == (32767.5, 0.5, ((0,),))
    assert (crop.parameters.rect, rotate.parameters.angle) == ((1, 2, 6, 8), 90)
    assert not rotate.enabled
    expected = PIXELS.astype(float)
    expected[0, :2, :3] *= 1.5
    assert document.is_rendered
    np.testing.assert_array_equal(document.picture.pixels, expected[:, 1:, 2:])
    assert np.argwhere(document.get_mask((0,))).tolist() == [[2, 2]]
