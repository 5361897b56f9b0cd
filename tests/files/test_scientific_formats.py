"""FITS, MRC, OpenEXR and DICOM agree with their libraries, and keep or name their headers."""

import sys

import imagecodecs
import mrcfile
import numpy as np
import OpenEXR
import pydicom
import pytest
from astropy.io import fits

from srf_studio import Picture, apply_pipeline, read, write
from srf_studio.core.metadata import Acquisition
from srf_studio.core.picture import RGB
from srf_studio.files.channels import list_channels
from srf_studio.files.conversion import PlaneLossError
from srf_studio.files.masks import get_infrared_channel

VOLUME = np.random.default_rng(0).integers(0, 4096, (4, 6, 8), np.uint16)
CROP = [("crop", {"rect": (1, 1, 5, 5)})]


@pytest.mark.parametrize("suffix", [".fits", ".mrc", ".zarr"])
@pytest.mark.parametrize(
    ("axes", "shape", "samples"),
    [
        ("YXS", (4, 5, 3), RGB),
        ("TYX", (3, 4, 5), ("grey",)),
        ("ZYXS", (2, 4, 5, 2), ("grey", "alpha")),
        ("PZCYX", (2, 3, 2, 4, 5), ("grey",)),
        ("TEZCYX", (2, 3, 4, 2, 4, 5), ("grey",)),
    ],
)
def test_axes_survive_round_trip(tmp_path, random_pixels, suffix, axes, shape, samples):
    picture = Picture(random_pixels(shape, np.uint16), axes, samples)
    assert write(tmp_path / f"a{suffix}", picture) == []
    result = read(tmp_path / f"a{suffix}")
    assert (result.axes, result.samples) == (axes, samples)
    np.testing.assert_array_equal(result.pixels, picture.pixels, strict=True)


@pytest.mark.parametrize("axes", ["TEZCYX", "TZCEYX"])
def test_fourth_stack_axis_survives_in_ome_tiff(tmp_path, random_pixels, axes):
    picture = Picture(random_pixels((2, 3, 4, 2, 4, 5), np.uint16), axes, ("grey",))
    write(tmp_path / "a.ome.tif", picture.with_metadata(acquisition=Acquisition()))
    assert read(tmp_path / "a.ome.tif").axes == axes
    np.testing.assert_array_equal(read(tmp_path / "a.ome.tif").pixels, picture.pixels)


@pytest.mark.parametrize("suffix", [".fits", ".mrc", ".exr"])
def test_truncated_file_is_refused(tmp_path, random_pixels, suffix):
    path = tmp_path / f"a{suffix}"
    write(path, random_pixels((64, 64), np.float32))
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(OSError, match="truncated"):
        read(path)


@pytest.fixture
def fits_path(tmp_path):
    site = {"SITELAT": 47.125, "OBSGEO-X": 4712.5, "LONG-OBS": 8.125, "OBJECT": "M31"}
    primary = fits.PrimaryHDU(header=fits.Header(site))
    header = fits.Header({"CRPIX1": 4.0, "CRVAL1": 10.5, "LATPOLE": 41.0, "EXPTIME": 30})
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])], name="STARS")
    science, errors = (
        fits.CompImageHDU(VOLUME, header, "SCI"),
        fits.ImageHDU(VOLUME[0] / 7, name="ERR"),
    )
    fits.HDUList([primary, science, table, errors]).writeto(tmp_path / "a.fits", checksum=True)
    return tmp_path / "a.fits"


def test_fits_keeps_headers_tables_and_extensions(tmp_path, fits_path):
    picture = read(fits_path)
    assert not picture.other_pages[0].metadata.is_independent
    assert write(tmp_path / "b.fits", picture.with_pixels(picture.pixels // 2)) == []
    with fits.open(tmp_path / "b.fits", checksum=True) as hdus:
        hdus.verify("exception")
        np.testing.assert_array_equal(hdus["SCI"].data, VOLUME // 2)
        np.testing.assert_array_equal(hdus["ERR"].data, VOLUME[0] / 7)
        assert hdus["STARS"].data["flux"].tolist() == [1, 2]
        assert (hdus[0].header["SITELAT"], hdus["SCI"].header["CRPIX1"]) == (47.125, 4)
    assert "FITS header" in write(tmp_path / "b.tif", picture, warn=False)[0]


def test_fits_site_is_stripped_and_sky_coordinates_are_not(tmp_path, fits_path):
    write(tmp_path / "b.fits", read(fits_path), strip_location=True)
    with fits.open(tmp_path / "b.fits") as hdus:
        assert {"SITELAT", "OBSGEO-X", "LONG-OBS", "OBJECT"} & set(hdus[0].header) == {"OBJECT"}
        assert {"CRVAL1", "LATPOLE"} <= set(hdus["SCI"].header)


def test_fits_coordinates_are_dropped_after_crop(tmp_path, fits_path):
    (message,) = write(tmp_path / "b.fits", apply_pipeline(read(fits_path), CROP), warn=False)
    assert "coordinates no longer fit" in message
    header = fits.getheader(tmp_path / "b.fits", "SCI")
    assert ("CRPIX1" in header, header["EXPTIME"]) == (False, 30)
    assert "crop" in str(header["HISTORY"])


def test_missing_fits_extra_is_named(fits_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "srf_studio.files.codecs.fits", raising=False)
    monkeypatch.setitem(sys.modules, "astropy.io", None)
    with pytest.raises(OSError, match=r"a\.fits: .*srf-studio\[fits\]"):
        read(fits_path)


@pytest.mark.parametrize("byte_order", "<>")
def test_mrc_keeps_its_header(tmp_path, byte_order):
    with mrcfile.new(tmp_path / "a.mrc", VOLUME.astype(byte_order + "f4")) as file:
        file.voxel_size, file.header.origin = (1.5, 2, 3), (7, 8, 9)
        file.set_extended_header(np.arange(8, dtype=np.uint8))
    picture = read(tmp_path / "a.mrc")
    assert picture.axes == "ZYX"
    assert picture.metadata.calibrated_pixel_size == pytest.approx((1.5e-4, 2e-4))
    write(tmp_path / "b.mrc", picture.with_pixels(picture.pixels * 2))
    with mrcfile.open(tmp_path / "b.mrc") as file:
        np.testing.assert_array_equal(file.data, VOLUME * 2)
        assert (file.header.origin.item(), file.header.dmax) == ((7, 8, 9), VOLUME.max() * 2)
        assert file.extended_header.tobytes() == bytes(range(8))
    write(tmp_path / "c.mrc", apply_pipeline(picture, CROP), warn=False)
    assert mrcfile.validate(tmp_path / "c.mrc")
    with mrcfile.open(tmp_path / "c.mrc") as file:
        assert file.voxel_size.item() == pytest.approx((1.5, 2, 3))


def test_exr_keeps_channels_and_premultiplied_values(tmp_path):
    values = ((VOLUME + 1) / 4096).astype(np.float16)
    channels = dict(zip("RGBA", values, strict=True)) | {"Z": VOLUME[0].astype(np.float32) / 3}
    header = {"owner": "me", "latitude": 47.125, "longitude": 8.125}
    OpenEXR.File(header, dict(channels)).write(str(tmp_path / "a.exr"))
    picture = read(tmp_path / "a.exr")
    assert picture.samples == (*RGB, "alpha", "extra")
    np.testing.assert_allclose(
        picture.pixels[..., 0], values[0].astype(float) / values[3], rtol=1e-6
    )
    assert write(tmp_path / "b.exr", picture, strip_location=True) == []
    result = OpenEXR.File(str(tmp_path / "b.exr"), separate_channels=True)
    assert {"owner", "latitude", "longitude"} & set(result.header()) == {"owner"}
    for name, expected in channels.items():
        np.testing.assert_array_equal(result.channels()[name].pixels, expected, strict=True)


def test_unused_exr_alpha_does_not_hide_the_image(tmp_path):
    channels = {name: np.full((4, 4), name != "A", np.float16) for name in "RGBA"}
    OpenEXR.File({}, channels).write(str(tmp_path / "a.exr"))
    write(tmp_path / "b.exr", read(tmp_path / "a.exr"))
    assert read(tmp_path / "b.exr").samples == (*RGB, "extra")
    assert get_infrared_channel(read(tmp_path / "b.exr")) is None
    assert set(OpenEXR.File(str(tmp_path / "b.exr")).channels()) == {"RGBA"}


def test_exr_parts_survive_round_trip(tmp_path):
    first, second = (
        Picture.from_image(plane.astype(np.float32)) for plane in (VOLUME[0], VOLUME[1, :3])
    )
    write(tmp_path / "a.exr", first.with_other_pages([second]))
    write(tmp_path / "b.exr", read(tmp_path / "a.exr"))
    np.testing.assert_array_equal(read(tmp_path / "b.exr").other_pages[0].pixels, second.pixels)


def test_photo_is_linear_in_exr_and_stack_is_refused(tmp_path):
    (message,) = write(tmp_path / "a.exr", np.full((2, 2, 3), 128, np.uint8), warn=False)
    assert "linear" in message
    np.testing.assert_allclose(read(tmp_path / "a.exr").pixels, 0.2159, atol=1e-4)
    with pytest.raises(PlaneLossError, match="4 planes"):
        write(tmp_path / "a.exr", Picture(VOLUME, "ZYX", ("grey",)))


def create_dicom(path, photometric="MONOCHROME2", syntax=None, encode=None):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.PatientName, dataset.PatientID = "Private^Name", "Private-ID"
    dataset.PixelSpacing, dataset.SpacingBetweenSlices = [0.5, 0.25], 2
    dataset.set_pixel_data(VOLUME, photometric, 12)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(plane)) for plane in VOLUME])
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (None, None),
        (pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (pydicom.uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode),
    ],
)
def test_dicom_has_pixels_and_calibration(tmp_path, syntax, encode):
    create_dicom(tmp_path / "a.dcm", syntax=syntax, encode=encode)
    picture = read(tmp_path / "a.dcm")
    np.testing.assert_array_equal(picture.pixels, VOLUME, strict=True)
    assert picture.metadata.calibrated_pixel_size == pytest.approx((250, 500))
    assert (picture.axes, picture.metadata.acquisition.z_spacing) == ("ZYX", 2000)


def test_dicom_patient_data_is_named_and_not_copied(tmp_path):
    create_dicom(tmp_path / "a.dcm", "MONOCHROME1")
    picture = read(tmp_path / "a.dcm")
    assert list_channels(picture)[0].lut[0].tolist() == [255] * 3
    (message,) = write(tmp_path / "b.ome.tif", picture, warn=False)
    assert "patient" in message
    assert b"Private" not in (tmp_path / "b.ome.tif").read_bytes()
