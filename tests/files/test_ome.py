"""OME-TIFF positions, plane order and calibration are preserved."""

import itertools
import json
import struct

import numpy as np
import pytest
import tifffile

from srf_studio import Picture, read, write
from srf_studio.core.metadata import CENTIMETER, Acquisition

NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def read_ome_images(path):
    """Return the pixels and the XML attributes of each image."""
    with tifffile.TiffFile(path, is_mmstack=False) as tiff:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        arrays = [series.asarray() for series in tiff.series]
    return arrays, images if isinstance(images, list) else [images]


def create_micro_manager_file(path, order):
    """Write two positions of 2 channels × 3 slices, with an index map and a stale file name."""
    planes = list(itertools.product(range(2), range(2), range(3)))
    images = "".join(
        f'<Image ID="Image:{position}"><Pixels ID="Pixels:{position}" DimensionOrder="{order}"'
        ' Type="uint8" SizeX="4" SizeY="4" SizeC="2" SizeZ="3" SizeT="1">'
        + "".join(
            f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{index}" PlaneCount="1">'
            '<UUID FileName="renamed.ome.tif">urn:uuid:1</UUID></TiffData>'
            for index, (p, c, z) in enumerate(planes)
            if p == position
        )
        + "</Pixels></Image>"
        for position in range(2)
    )
    summary = json.dumps(
        {"MicroManagerVersion": "2.0", "Frames": 1, "Channels": 2, "Slices": 3}
    ).encode()
    with tifffile.TiffWriter(path, ome=False) as tiff:
        tiff.filehandle.write(
            struct.pack("<8L", 54773648, 0, 0, 0, 0, 0, 2355492, len(summary)) + summary
        )
        for p, c, z in planes:
            tiff.write(
                np.full((4, 4), 100 * p + 10 * c + z, np.uint8),
                description=f'<OME xmlns="{NAMESPACE}">{images}</OME>',
                metadata=None,
                extratags=[(51123, "s", 0, '{"a": 12}')],
            )
    with tifffile.TiffFile(path, is_mmstack=False) as tiff:
        entries = [
            (c, z, 0, p, page.offset) for (p, c, z), page in zip(planes, tiff.pages, strict=True)
        ]
    data = bytearray(path.read_bytes())
    struct.pack_into("<L", data, 12, len(data))
    path.write_bytes(data + np.array([3453623, len(planes), *np.ravel(entries)], "<u4").tobytes())


@pytest.mark.parametrize(("order", "axes"), [("XYZCT", "PCZYX"), ("XYCZT", "PZCYX")])
def test_micro_manager_planes_keep_their_labels(tmp_path, order, axes):
    create_micro_manager_file(tmp_path / "a.ome.tif", order)
    picture = read(tmp_path / "a.ome.tif")
    assert picture.axes == axes
    indices = dict(zip(axes, np.indices(picture.pixels.shape), strict=True))
    expected = 100 * indices["P"] + 10 * indices["C"] + indices["Z"]
    np.testing.assert_array_equal(picture.pixels, expected)
    (message,) = write(tmp_path / "b.ome.tif", picture, warn=False)
    assert "Micro-Manager" in message
    np.testing.assert_array_equal(read_ome_images(tmp_path / "b.ome.tif")[0], expected)


def test_positions_form_an_axis_around_other_images(tmp_path, random_pixels):
    images = {
        name: random_pixels(shape)
        for name, shape in (("A", (8, 9)), ("map", (5, 5)), ("B", (8, 9)))
    }
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for name, pixels in images.items():
            tiff.write(pixels, metadata={"Name": name})
    picture = read(tmp_path / "a.ome.tif")
    assert (picture.axes, picture.metadata.acquisition.position_names) == ("PYX", ("A", "B"))
    write(tmp_path / "b.tif", picture.with_pixels(~picture.pixels))
    for pixels, image in zip(*read_ome_images(tmp_path / "b.tif"), strict=True):
        expected = images.pop(image["Name"])
        np.testing.assert_array_equal(pixels, expected if image["Name"] == "map" else ~expected)
    assert not images


def test_ome_xml_is_created_from_acquisition_metadata(tmp_path, random_pixels):
    picture = Picture(random_pixels((2, 3, 2, 8, 9), np.uint16), "PZCYX", ("grey",)).with_metadata(
        resolution=(1e5, 5e4),
        resolution_unit=CENTIMETER,
        acquisition=Acquisition(None, 0.5, 2.0, ("DAPI", "α"), ("A1", "B2")),
    )
    write(tmp_path / "a.tif", picture)
    arrays, images = read_ome_images(tmp_path / "a.tif")
    np.testing.assert_array_equal(arrays, picture.pixels)
    assert [images[1]["Pixels"][f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.1, 0.2, 0.5]
    assert read(tmp_path / "a.tif").metadata.acquisition == picture.metadata.acquisition


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_pixel_size_survives_extraction_and_cropping(tmp_path, random_pixels, kind):
    metadata = {"axes": "ZYX", "unit": "nm", "spacing": 2000}
    if kind == "ome":
        metadata = {"axes": "ZYX", "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 2}
    tifffile.imwrite(
        tmp_path / "a.tif",
        random_pixels((5, 8, 9)),
        resolution=(0.01, 0.01),
        metadata=metadata,
        **{kind: True},
    )
    stack = read(tmp_path / "a.tif")
    for picture in (stack, stack.only((1,)), stack.with_pixels(stack.pixels[:, :4, :6])):
        write(tmp_path / "b.ome.tif", picture, warn=False)
        (pixels,), (image,) = read_ome_images(tmp_path / "b.ome.tif")
        np.testing.assert_array_equal(pixels, picture.pixels)
        assert (image["Pixels"]["PhysicalSizeX"], image["Pixels"]["PhysicalSizeZ"]) == (0.1, 2)


@pytest.mark.parametrize("name", ["b.png", "b.jpg"])
def test_ome_pixel_size_converts_to_resolution(tmp_path, random_pixels, name):
    metadata = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}
    tifffile.imwrite(tmp_path / "a.ome.tif", random_pixels((8, 9)), metadata=metadata)
    write(tmp_path / name, read(tmp_path / "a.ome.tif"), warn=False)
    assert read(tmp_path / name).metadata.pixel_size == pytest.approx((0.1, 0.2))


def test_companion_file_is_merged_only_from_the_same_directory(tmp_path, random_pixels):
    def create_binary_only_file(companion_name):
        reference = f'<BinaryOnly MetadataFile="{companion_name}"/>'
        xml = f'<OME xmlns="{NAMESPACE}" UUID="urn:uuid:1">{reference}</OME>'
        tifffile.imwrite(tmp_path / "a.tif", pixels, description=xml, metadata=None)
        return tmp_path / "a.tif"

    pixels = random_pixels((2, 8, 9))
    (tmp_path / "a.companion.ome").write_text(
        f'<OME xmlns="{NAMESPACE}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT"'
        ' Type="uint8" SizeX="9" SizeY="8" SizeZ="1" SizeC="1" SizeT="2"><TiffData PlaneCount="2">'
        '<UUID FileName="a.tif">urn:uuid:1</UUID></TiffData></Pixels></Image></OME>'
    )
    write(tmp_path / "b.tif", read(create_binary_only_file("a.companion.ome")))
    assert read(tmp_path / "b.tif").axes == "TYX"
    picture = read(create_binary_only_file("absent.ome"))
    assert "companion file is missing" in picture.metadata.notes[0]
    write(tmp_path / "c.tif", picture)
    assert b"BinaryOnly" not in (tmp_path / "c.tif").read_bytes()
    with pytest.raises(OSError, match="outside its directory"):
        read(create_binary_only_file("../a.companion.ome"))
