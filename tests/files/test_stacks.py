"""Stacks, multi-page files and animations preserve every plane."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from srf_studio import Picture, read, write
from srf_studio.core.picture import RGB
from srf_studio.files.conversion import PlaneLossError
from srf_studio.files.masks import get_infrared_channel


def resave_file(path):
    write(path.with_stem("b"), read(path))
    return path.with_stem("b")


@pytest.mark.parametrize(
    ("axes", "shape", "dtype"),
    [("ZYX", (3, 8, 9), "u1"), ("TZCYX", (2, 3, 2, 8, 9), "u2"), ("TYXS", (2, 8, 9, 3), "u1")],
)
@pytest.mark.parametrize("order", "<>")
def test_imagej_stacks_preserve_axes_and_voxel_size(
    tmp_path, random_pixels, axes, shape, dtype, order
):
    pixels = random_pixels(shape, dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        pixels,
        imagej=True,
        byteorder=order,
        resolution=(1 / 0.13, 1 / 0.13),
        datetime="2020:01:02 03:04:05",
        metadata={"axes": axes, "spacing": 0.4, "unit": "micron", "Info": "Objective 63×"},
    )
    picture = read(tmp_path / "a.tif")
    assert picture.axes == axes
    assert (picture.samples == ("grey",)) == ("S" not in axes)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as old,
        tifffile.TiffFile(resave_file(tmp_path / "a.tif")) as new,
    ):
        assert new.imagej_metadata == old.imagej_metadata
        assert new.series[0].axes == axes
        assert new.pages[0].resolution == pytest.approx(old.pages[0].resolution)
        assert new.pages[0].datetime == old.pages[0].datetime
        # ImageJ reads the planes as one block from the first one's offset.
        offsets = [page.dataoffsets[0] for page in new.pages]
        assert set(np.diff(offsets)) == {pixels.nbytes // len(offsets)}
        np.testing.assert_array_equal(new.asarray(), pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_imagej_lookup_table_is_preserved_and_not_applied(tmp_path, random_pixels, dtype):
    pixels, table = random_pixels((8, 9), dtype), np.outer([0, 256, 128], np.arange(256))
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, colormap=table)
    with tifffile.TiffFile(resave_file(tmp_path / "a.tif")) as saved:
        np.testing.assert_array_equal(saved.asarray(), pixels)
        np.testing.assert_array_equal(saved.pages[0].colormap, table)


def test_imagej_indexed_color_is_expanded(tmp_path, random_pixels):
    indices, table = random_pixels((8, 9)), random_pixels((3, 256), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", indices, imagej=True, colormap=table)
    expected = Image.open(tmp_path / "a.tif").convert("RGB")
    np.testing.assert_array_equal(Image.open(resave_file(tmp_path / "a.tif")), expected)


def test_single_imagej_plane_preserves_pixel_size(tmp_path, random_pixels):
    options = {"resolution": (4, 4), "metadata": {"axes": "ZYX", "unit": "micron"}}
    tifffile.imwrite(tmp_path / "a.tif", random_pixels((2, 8, 9)), imagej=True, **options)
    write(tmp_path / "b.tif", read(tmp_path / "a.tif").only((1,)))
    with tifffile.TiffFile(tmp_path / "b.tif") as saved:
        assert (saved.pages[0].resolution, saved.imagej_metadata["unit"]) == ((4, 4), "micron")
        assert saved.series[0].shape == (8, 9)


def test_ome_preserves_series_channels_and_voxel_size(tmp_path, random_pixels):
    first, second = random_pixels((2, 3, 8, 9), np.uint16), random_pixels((5, 6, 3))
    ome_metadata = {
        "axes": "CZYX",
        "PhysicalSizeZ": 0.7,
        "Channel": {"Name": ["DAPI", "α-tubulin"]},
    }
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as tiff:
        tiff.write(first, photometric="minisblack", metadata=ome_metadata)
        tiff.write(second, photometric="rgb")
    with tifffile.TiffFile(resave_file(tmp_path / "a.tif")) as saved:
        assert [series.axes for series in saved.series] == ["CZYX", "YXS"]
        np.testing.assert_array_equal(saved.series[0].asarray(), first)
        np.testing.assert_array_equal(saved.series[1].asarray(), second)
        pixels = tifffile.xml2dict(saved.ome_metadata)["OME"]["Image"][0]["Pixels"]
    assert pixels["PhysicalSizeZ"] == 0.7
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "α-tubulin"]


def test_multi_file_ome_is_saved_as_one_file(tmp_path, random_pixels):
    pixels = random_pixels((2, 8, 9), np.uint16)
    tiff_data_xml = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z, plane in enumerate(pixels):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
            f' UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT"'
            ' Type="uint16" SizeX="9" SizeY="8" SizeZ="2" SizeC="1" SizeT="1">'
            f"{tiff_data_xml}</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{z}.tif", plane, description=xml, metadata=None)
    saved = resave_file(tmp_path / "1.tif")
    (tmp_path / "0.tif").unlink()
    np.testing.assert_array_equal(tifffile.imread(saved), pixels)
    with pytest.raises(OSError, match="planes are missing"):
        read(tmp_path / "1.tif")


def test_uniform_pages_load_as_stack(tmp_path, random_pixels):
    pixels = random_pixels((3, 8, 9))
    first, *rest = map(Image.fromarray, pixels)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    picture = read(resave_file(tmp_path / "a.tif"))
    assert (picture.stack_shape, picture.samples) == ((3,), ("grey",))
    np.testing.assert_array_equal(picture.pixels, pixels)


def test_pages_of_different_sizes_are_preserved_with_note(tmp_path, random_pixels):
    pages = [random_pixels(shape) for shape in [(8, 9, 3), (8, 9, 3), (5, 4), (8, 9, 3)]]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page in pages:
            tiff.write(page)
    picture = read(tmp_path / "a.tif")
    assert "2 more pages" in picture.metadata.notes[0]
    with tifffile.TiffFile(resave_file(tmp_path / "a.tif")) as saved:
        for page, expected in zip(saved.pages, pages, strict=True):
            np.testing.assert_array_equal(page.asarray(), expected)
    with pytest.raises(PlaneLossError, match="only one of the 4 planes"):
        write(tmp_path / "b.png", picture)


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_animations_preserve_frames_and_durations(tmp_path, random_pixels, name):
    frames = random_pixels((3, 8, 9, 3))
    first, *rest = map(Image.fromarray, frames)
    first.save(
        tmp_path / name, save_all=True, append_images=rest, duration=[40, 80, 120], lossless=True
    )
    assert read(tmp_path / name).axes == "TYXS"
    saved = Image.open(resave_file(tmp_path / name))
    for frame, expected, duration in zip(
        ImageSequence.Iterator(saved), frames, [40, 80, 120], strict=True
    ):
        np.testing.assert_array_equal(frame.convert("RGB"), expected)
        assert frame.info["duration"] == duration
    with pytest.raises(PlaneLossError):
        write(tmp_path / "b.jpg", read(tmp_path / name))


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.avif"])
def test_identical_animation_frames_are_preserved(tmp_path, random_pixels, name):
    frames = random_pixels((2, 16, 16, 4))[[0, 0, 1, 1]]
    animation = Picture(frames, "TYXS", (*RGB, "alpha")).with_metadata(durations=(40, 50, 60, 70))
    write(tmp_path / name, animation)
    saved = read(tmp_path / name)
    assert saved.metadata.durations == (40, 50, 60, 70)
    if name != "a.avif":
        np.testing.assert_array_equal(saved.pixels, frames)


def test_16_bit_animation_is_saved_with_16_bits(tmp_path, random_pixels):
    frames = random_pixels((2, 8, 9, 3), np.uint16)
    write(tmp_path / "a.png", Picture(frames, "TYXS", RGB).with_metadata(durations=(40, 50)))
    decoded = imagecodecs.apng_decode((tmp_path / "a.png").read_bytes())
    np.testing.assert_array_equal(decoded, frames)


@pytest.mark.parametrize("shape_metadata", [None, {}])
def test_page_descriptions_are_preserved(tmp_path, random_pixels, shape_metadata):
    pixels, descriptions = random_pixels((3, 8, 9)), [f"t={t} µs" for t in range(3)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page, description in zip(pixels, descriptions, strict=True):
            tiff.write(page, description=description.encode(), metadata=shape_metadata)
    with tifffile.TiffFile(resave_file(tmp_path / "a.tif")) as saved:
        assert [page.description for page in saved.pages] == descriptions
        np.testing.assert_array_equal(saved.asarray(), pixels)
    write(tmp_path / "c.tif", read(tmp_path / "a.tif").only((2,)))
    assert tifffile.tiffcomment(tmp_path / "c.tif") == descriptions[2]


@pytest.mark.parametrize("shape", [(3, 8, 9), (4, 8, 9), (2, 3, 8, 9), (2, 4, 8, 9)])
def test_slices_stored_as_planar_color_keep_their_shape(tmp_path, random_pixels, shape):
    pixels = random_pixels(shape, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", planarconfig="separate")
    assert "alpha" not in read(tmp_path / "a.tif").samples
    np.testing.assert_array_equal(tifffile.imread(resave_file(tmp_path / "a.tif")), pixels)


def test_planar_rgba_keeps_its_alpha(tmp_path, random_pixels):
    pixels = random_pixels((4, 8, 9))
    pixels[3, :4] = 255
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", planarconfig="separate")
    assert read(tmp_path / "a.tif").samples[-1] == "alpha"


@pytest.mark.parametrize("color_shape", [(), (3,)])
@pytest.mark.parametrize("layout", ["sample", "page"])
def test_infrared_is_detected_preserved_and_excluded_from_planes(
    tmp_path, random_pixels, layout, color_shape
):
    scan, infrared = (
        random_pixels((16, 18, *color_shape), np.uint16),
        random_pixels((16, 18), np.uint16),
    )
    options = {"photometric": "rgb" if color_shape else "minisblack", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        if layout == "sample":
            tiff.write(np.dstack([scan, infrared]), extrasamples=["unspecified"], **options)
        else:
            tiff.write(scan, **options)
            tiff.write(scan[::2, ::2], subfiletype=1, **options)
            tiff.write(infrared, description=None if color_shape else "Infrared", metadata=None)
    for path in (tmp_path / "a.tif", resave_file(tmp_path / "a.tif")):
        picture = read(path)
        np.testing.assert_array_equal(get_infrared_channel(picture), infrared)
        (plane,) = picture.list_planes()
        np.testing.assert_array_equal(picture.get_plane(plane).squeeze(), scan)


def test_alpha_is_not_infrared(tmp_path, random_pixels):
    write(tmp_path / "a.tif", random_pixels((4, 5, 4)))
    assert get_infrared_channel(read(tmp_path / "a.tif")) is None
