"""Masked JPEG edits copy the source's blocks, and embedded content is preserved or reported."""

import io
import json
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, JpegImagePlugin, MpoImagePlugin

from srf_studio import read, write

XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:hdrgm="urn:a" xmlns:GCamera="urn:b" xmlns:Container="urn:c"'
    ' xmlns:Item="urn:d" {}</rdf:Description></rdf:RDF></x:xmpmeta>'
)
DIRECTORY = (
    'hdrgm:Version="1.0" GCamera:MotionPhoto="1"><Container:Directory><rdf:Seq>'
    + "".join(
        f'<rdf:li><Container:Item Item:Semantic="{name}" Item:Length="1"/></rdf:li>'
        for name in ("Primary", "GainMap", "MotionPhoto")
    )
    + "</rdf:Seq></Container:Directory>"
)
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(100)
HOLE = np.s_[18:29, 19:28]


def add_history(picture, job, **fields):
    return picture.with_metadata(history=(json.dumps({"job": job, **fields}),))


def fill_hole(picture, job="inpaint", **fields):
    pixels = picture.pixels.copy()
    pixels[HOLE] = 90
    return add_history(picture.with_pixels(pixels), job, **fields)


def create_exif(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def assert_only_hole_changed(tmp_path, edited):
    write(tmp_path / "b.jpg", edited)
    difference = read(tmp_path / "b.jpg").pixels - edited.pixels.astype(int)
    assert np.abs(difference[HOLE]).mean() < 8
    difference[3:45, 3:45] = 0  # The hole's MCUs, and one pixel of chroma interpolation.
    assert not difference.any()


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *[("RGB", {"subsampling": subsampling}) for subsampling in range(3)],
        *[("RGB", {"exif": create_exif(orientation)}) for orientation in (3, 6, 7, 8)],
        ("RGB", {"progressive": True}),
        ("RGB", {"progressive": True, "quality": 100, "restart_marker_blocks": 3}),
        ("RGB", {"optimize": True, "restart_marker_rows": 1}),
        ("RGB", {"keep_rgb": True}),
        ("L", {"progressive": True}),
        ("CMYK", {}),
    ],
)
def test_masked_edit_changes_only_its_blocks(tmp_path, noisy_ramp, mode, options):
    image = Image.fromarray(np.tile(noisy_ramp, (2, 2, 1))[:75, :101]).convert(mode)
    image.save(tmp_path / "a.jpg", **{"quality": 85, **options})
    assert_only_hole_changed(tmp_path, fill_hole(read(tmp_path / "a.jpg")))
    source, saved = (Image.open(tmp_path / name) for name in ("a.jpg", "b.jpg"))
    assert (saved.quantization, saved.layer) == (source.quantization, source.layer)
    assert ImageOps.exif_transpose(saved).size == ImageOps.exif_transpose(source).size


def test_masked_edit_supports_sampling_that_pillow_cannot_write(tmp_path, noisy_ramp):
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440]
    cv2.imwrite(str(tmp_path / "a.jpg"), noisy_ramp, options)
    assert_only_hole_changed(tmp_path, fill_hole(read(tmp_path / "a.jpg"), "denoise", masked=True))


@pytest.mark.parametrize(("job", "quality"), [("denoise", None), ("inpaint", 95)])
def test_global_edit_or_explicit_quality_is_encoded_anew(tmp_path, noisy_ramp, job, quality):
    Image.fromarray(noisy_ramp).save(tmp_path / "a.jpg", quality=50)
    write(tmp_path / "b.jpg", fill_hole(read(tmp_path / "a.jpg"), job), quality=quality)
    saved = Image.open(tmp_path / "b.jpg")
    assert (JpegImagePlugin.get_sampling(saved), saved.quantization[0][0]) == (0, 2)


def create_phone_photo(path, pixels, orientation=1):
    gain_map = np.zeros(pixels.shape[:2], np.uint8)
    gain_map[HOLE] = 255
    Image.fromarray(pixels).save(
        path,
        "MPO",
        save_all=True,
        append_images=[Image.fromarray(gain_map)],
        xmp=XMP_TEMPLATE.format(DIRECTORY).encode(),
        exif=create_exif(orientation),
    )
    path.write_bytes(path.read_bytes() + VIDEO)
    return gain_map


def read_gain_map(path):
    image = MpoImagePlugin.MpoImageFile(path)
    length, xmp = image.mpinfo[0xB002][1]["Size"], image.info["xmp"]
    assert b'"GainMap" Item:Length="%d"' % length in xmp
    assert b"hdrgm:Version" in xmp
    image.seek(1)
    return np.asarray(image)


@pytest.mark.parametrize(("orientation", "rotation_count"), [(1, 0), (6, -1)])
def test_gain_map_and_video_are_preserved(tmp_path, noisy_ramp, orientation, rotation_count):
    gain_map = create_phone_photo(tmp_path / "a.jpg", noisy_ramp, orientation)
    assert write(tmp_path / "b.jpg", add_history(read(tmp_path / "a.jpg"), "denoise")) == []
    expected = np.rot90(gain_map, rotation_count)
    np.testing.assert_allclose(read_gain_map(tmp_path / "b.jpg"), expected, atol=40)
    data = (tmp_path / "b.jpg").read_bytes()
    assert data.endswith(b"\xff\xd9" + VIDEO)
    assert b"GCamera:MotionPhoto" in data


def test_inpainted_object_is_removed_from_gain_map(tmp_path, noisy_ramp):
    create_phone_photo(tmp_path / "a.jpg", noisy_ramp)
    write(tmp_path / "b.jpg", fill_hole(read(tmp_path / "a.jpg")))
    assert read_gain_map(tmp_path / "b.jpg").max() < 40


@pytest.mark.parametrize(
    ("name", "job", "strip_location", "omitted"),
    [
        ("b.png", "denoise", False, ["gain map", "motion photo"]),
        ("b.jpg", "crop", False, ["gain map"]),
        ("b.jpg", "denoise", True, ["motion photo"]),
    ],
)
def test_omitted_attachments_are_named(tmp_path, noisy_ramp, name, job, strip_location, omitted):
    create_phone_photo(tmp_path / "a.jpg", noisy_ramp)
    picture = add_history(read(tmp_path / "a.jpg"), job)
    messages = write(tmp_path / name, picture, strip_location=strip_location, warn=False)
    assert all(kind in message for kind, message in zip(omitted, messages, strict=True))
    data = (tmp_path / name).read_bytes()
    xmp = Image.open(tmp_path / name).info["xmp"]
    assert (b"GainMap" in xmp) == (b"MPF\0" in data) == ("gain map" not in omitted)
    assert (b"MotionPhoto" in xmp) == (VIDEO in data) == ("motion photo" not in omitted)


def test_second_view_is_preserved_with_note(tmp_path, noisy_ramp):
    views = [Image.fromarray(pixels) for pixels in (noisy_ramp, 255 - noisy_ramp)]
    views[0].save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=views[1:])
    picture = read(tmp_path / "a.jpg")
    assert "second image" in picture.metadata.notes[0]
    write(tmp_path / "b.jpg", picture)
    source, saved = (Image.open(tmp_path / name) for name in ("a.jpg", "b.jpg"))
    source.seek(1)
    saved.seek(1)
    np.testing.assert_array_equal(saved, source)


def test_clipping_path_is_preserved_or_reported(tmp_path, noisy_ramp):
    path_block = b"8BIM\x07\xd0\x06Path 1\0" + struct.pack(">L", 78_000) + b"\1" * 78_000
    resources = b"8BIM\x04\x0c\0\0\0\0\0\x09THUMBNAIL\0" + path_block
    tifffile.imwrite(
        tmp_path / "a.tif", noisy_ramp, extratags=[(34377, 1, len(resources), resources)]
    )
    picture = read(tmp_path / "a.tif")
    for name in ("b.jpg", "b.png", "b.tif"):
        assert write(tmp_path / name, picture) == []
        picture = read(tmp_path / name)
    assert Image.open(tmp_path / "b.tif").tag_v2[34377] == path_block
    for name, edited in (("c.webp", picture), ("c.tif", add_history(picture, "crop"))):
        (message,) = write(tmp_path / name, edited, warn=False)
        assert "clipping path" in message


def test_large_xmp_round_trips_as_extended_xmp(tmp_path, noisy_ramp):
    encoded, value = io.BytesIO(), "x" * 140_000
    Image.fromarray(noisy_ramp).save(encoded, "WEBP", xmp=XMP_TEMPLATE.format(f'Item:A="{value}">'))
    (tmp_path / "a.webp").write_bytes(encoded.getvalue())
    write(tmp_path / "b.jpg", read(tmp_path / "a.webp"))
    assert b"HasExtendedXMP" in Image.open(tmp_path / "b.jpg").info["xmp"]
    write(tmp_path / "c.png", read(tmp_path / "b.jpg"))
    assert value.encode() in Image.open(tmp_path / "c.png").info["xmp"]
