"""Stage coordinates and vendor metadata are saved, or named in a message."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr

from srf_studio import apply_pipeline, read, write
from srf_studio.pipeline.export import ExportOptions, convert_for_export
from tests.files.vendor_files import CZI_XML, ENCODERS, STAGE_POSITIONS


@pytest.fixture
def read_vendor_file(tmp_path):
    def read_encoded_file(name="plain.czi"):
        (tmp_path / name).write_bytes(ENCODERS[name]())
        return read(tmp_path / name)

    return read_encoded_file


def read_ome_elements(path, name):
    return ElementTree.fromstring(tifffile.tiffcomment(path)).findall(f".//{{*}}{name}")


@pytest.mark.parametrize("name", ["plain.czi", "nikon.nd2", "leica.lif"])
def test_coordinates_and_headers_reach_ome_tiff_through_ome_zarr(tmp_path, read_vendor_file, name):
    source, path = read_vendor_file(name), tmp_path / "a.ome.tif"
    assert write(tmp_path / "a.zarr", source) == write(path, read(tmp_path / "a.zarr")) == []
    planes = read_ome_elements(path, "Plane")
    coordinates = [tuple(float(plane.get(f"Position{a}")) for a in "XYZ") for plane in planes]
    assert coordinates == [position for position in STAGE_POSITIONS for _ in range(6)]
    assert read(path).metadata.acquisition.stage_positions == STAGE_POSITIONS
    texts = [value.text for value in read_ome_elements(path, "CommentAnnotation/{*}Value")]
    assert texts == [header.text for header in source.metadata.source_headers] != []


def test_czi_annotations_hold_the_xml_and_the_tags_of_each_tile(read_vendor_file):
    xml, tags = (header.text for header in read_vendor_file().metadata.source_headers)
    assert xml == CZI_XML
    assert {float(record["StageXPosition"]) for record in json.loads(tags)[:12]} == {-121, -120}


def test_other_formats_name_the_header(tmp_path, read_vendor_file):
    plane = read_vendor_file().only((1, 0, 0))
    assert plane.metadata.acquisition.stage_positions == STAGE_POSITIONS[1:]
    assert "the CZI header" in " ".join(write(tmp_path / "a.png", plane, warn=False))


def test_annotations_follow_the_privacy_options(tmp_path, read_vendor_file):
    source, path = read_vendor_file(), tmp_path / "a.ome.tif"
    write(path, convert_for_export(source, ExportOptions(keeps_metadata=False)))
    assert b"Apo 63" not in path.read_bytes()
    write(path, source)
    for picture in (read(path), source):
        write(path, picture, strip_location=True)
        assert b"Apo 63" in path.read_bytes()
        assert b"Latitude" not in path.read_bytes()


def test_zarr_translation_and_custom_attributes_are_kept(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("0", data=np.ones((4, 6), np.uint16))
    transforms = [
        {"type": "scale", "scale": [1, 1]},
        {"type": "translation", "translation": [2, 3]},
    ]
    multiscale = {
        "axes": [{"name": name, "type": "space", "unit": "millimeter"} for name in "yx"],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    group.attrs.update({"multiscales": [multiscale], "specimen": "zebrafish"})
    source = read(tmp_path / "a.zarr")
    assert write(tmp_path / "b.zarr", source) == []
    text = (tmp_path / "b.zarr/.zattrs").read_text()
    (dataset,) = json.loads(text)["multiscales"][0]["datasets"]
    assert dataset["coordinateTransformations"][1]["translation"] == [2000, 3000]
    assert "zebrafish" in text
    cropped = apply_pipeline(source, [("crop", {"rect": (1, 1, 3, 3)})])
    (message,) = write(tmp_path / "c.zarr", cropped, warn=False)
    assert "stage coordinates" in message
    assert read(tmp_path / "c.zarr").metadata.acquisition.stage_positions == ()


def test_dropped_tiff_metadata_is_named(tmp_path):
    def write_messages(name, picture):
        return " ".join(write(tmp_path / name, picture, warn=False))

    pixels, path = np.ones((2, 4, 6), np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, pixels[0], extratags=[(65420, "I", 1, 0, True)])
    assert "Hamamatsu NDPI metadata" in write_messages("b.tif", read(path))
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": "ZYX", "Info": "Gain = 3"})
    assert write_messages("b.tif", read(path)) == ""
    assert "ImageJ metadata" in write_messages("b.ome.tif", read(path))
    for name in ("b.tif", "b.ome.tif"):
        assert "only the calibration" in write_messages("c.tif", read(tmp_path / name).only((0,)))
