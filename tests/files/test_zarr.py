"""OME-Zarr is read and written as one image, and never leads outside its directory."""

import json
import os

import numpy as np
import pytest
import zarr

from srf_studio.batch.plan import plan
from srf_studio.core.metadata import CENTIMETER, Acquisition
from srf_studio.core.picture import Picture
from srf_studio.files.digests import hash_file
from srf_studio.files.reading import read
from srf_studio.files.writing import write

PIXELS = np.arange(2 * 4 * 5, dtype=np.uint16).reshape(2, 4, 5)


def create_image_group(path, version=2, array_path="0"):
    group = zarr.create_group(path, zarr_format=version)
    group.create_array("0", data=PIXELS)
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    transforms = [{"type": "scale", "scale": [1, 200, 100]}]
    attributes = {
        "multiscales": [
            {
                "axes": axes,
                "datasets": [{"path": array_path, "coordinateTransformations": transforms}],
            }
        ],
        "omero": {"channels": [{"label": "DAPI", "color": "0000FF"}, {"label": "GFP"}]},
    }
    group.attrs.update(attributes if version == 2 else {"ome": attributes})


@pytest.mark.parametrize("version", [2, 3])
def test_both_zarr_versions_are_read(tmp_path, version):
    create_image_group(tmp_path / "a.zarr", version)
    picture = read(tmp_path / "a.zarr")
    np.testing.assert_array_equal(picture.pixels, PIXELS)
    assert picture.axes == "CYX"
    assert picture.metadata.calibrated_pixel_size == pytest.approx((0.1, 0.2))
    acquisition = picture.metadata.acquisition
    assert acquisition.channel_names == ("DAPI", "GFP")
    assert acquisition.channel_colors == ("#0000ff", "")


def test_wells_of_a_plate_are_positions(tmp_path):
    plate = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/2"}]}
    for well in ("A/1", "B/2"):
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        create_image_group(tmp_path / "a.zarr" / well / "0")
    picture = read(tmp_path / "a.zarr")
    assert picture.axes == "PCYX"
    assert picture.metadata.acquisition.position_names == ("A/1/0", "B/2/0")


def test_output_has_standard_axis_order_and_units(tmp_path):
    pixels = np.arange(2 * 3 * 2 * 4 * 5, dtype=np.uint16).reshape(2, 3, 2, 4, 5)
    acquisition = Acquisition(None, 0.5, 2, ("a", "b"), (), ("#ff0000", "#00ff00"), (), (0, 2))
    picture = Picture(pixels, "TZCYX", ("grey",)).with_metadata(
        resolution=(1e5, 5e4), resolution_unit=CENTIMETER, acquisition=acquisition
    )
    assert write(tmp_path / "a.zarr", picture) == []
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    np.testing.assert_array_equal(group["0"], pixels.swapaxes(1, 2))
    (multiscale,) = group.attrs["multiscales"]
    assert [axis["name"] for axis in multiscale["axes"]] == list("tczyx")
    assert multiscale["datasets"][0]["coordinateTransformations"][0]["scale"] == [
        2,
        1,
        0.5,
        0.2,
        0.1,
    ]
    assert read(tmp_path / "a.zarr").metadata.acquisition == acquisition


def test_directory_is_one_batch_input(tmp_path):
    create_image_group(tmp_path / "a.ome.zarr")
    (task,) = plan([tmp_path], "denoise", recursive=True)
    assert task.target == tmp_path / "a-denoised.ome.zarr"


def test_only_a_zarr_directory_is_replaced(tmp_path):
    create_image_group(tmp_path / "a.zarr")
    write(tmp_path / "a.zarr", PIXELS[0])
    np.testing.assert_array_equal(read(tmp_path / "a.zarr").pixels, PIXELS[0])
    assert os.listdir(tmp_path) == ["a.zarr"]  # noqa: PTH208
    (tmp_path / "b.zarr" / "notes").mkdir(parents=True)
    with pytest.raises(OSError, match="directory with other content"):
        write(tmp_path / "b.zarr", PIXELS[0])


def test_failed_write_keeps_the_existing_directory(tmp_path, monkeypatch):
    create_image_group(tmp_path / "a.zarr")

    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zarr.Group, "create_array", raise_disk_full)
    with pytest.raises(OSError, match="no space left"):
        write(tmp_path / "a.zarr", PIXELS[0])
    np.testing.assert_array_equal(read(tmp_path / "a.zarr").pixels, PIXELS)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.zarr"]


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
def test_private_source_gives_private_outputs(tmp_path):
    create_image_group(tmp_path / "a.zarr")
    (tmp_path / "a.zarr").chmod(0o700)
    for name in ("b.zarr", "b.mrc"):
        write(tmp_path / name, read(tmp_path / "a.zarr"), warn=False)
    paths = [*tmp_path.glob("b.*"), *(tmp_path / "b.zarr").rglob("*")]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600, 0o700}


@pytest.mark.parametrize("is_absolute", [False, True])
def test_array_path_outside_the_dataset_is_refused(tmp_path, is_absolute):
    create_image_group(tmp_path / "other.zarr")
    array_path = str(tmp_path / "other.zarr/0") if is_absolute else "../other.zarr/0"
    create_image_group(tmp_path / "a.zarr", array_path=array_path)
    with pytest.raises(OSError, match="outside its directory"):
        read(tmp_path / "a.zarr")


@pytest.mark.parametrize("member", [".zattrs", "0", "0/.zarray", "0/0.0.0"])
def test_link_outside_the_dataset_is_refused(tmp_path, member):
    create_image_group(tmp_path / "a.zarr")
    (tmp_path / "a.zarr" / member).rename(tmp_path / "outside")
    digest = hash_file(tmp_path / "a.zarr")
    (tmp_path / "a.zarr" / member).symlink_to(tmp_path / "outside")
    assert hash_file(tmp_path / "a.zarr") == digest
    with pytest.raises(OSError, match="outside its directory"):
        read(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"filters": [{"id": "pickle"}]}, "codec pickle"), ({"shape": [2, 10**5, 10**5]}, "limit")],
)
def test_unsafe_array_is_refused_from_its_metadata(tmp_path, changes, cause):
    create_image_group(tmp_path / "a.zarr")
    path = tmp_path / "a.zarr/0/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(OSError, match=cause):
        read(tmp_path / "a.zarr")
