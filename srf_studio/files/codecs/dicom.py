"""DICOM decoder. Only pixels and calibration are read, so no patient data can reach an output.

Values are the stored ones: a message gives the rescale slope and intercept, and says if viewers
display them inverted. Palettes become RGB.
"""

import warnings
from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.processing import apply_color_lut

from srf_studio.core.metadata import Acquisition, Attachment
from srf_studio.core.picture import Picture
from srf_studio.files.codecs.acquisitions import create_image, to_positive_float
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import check_pixel_count

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_INVERTED_LUT = np.arange(255, -1, -1, dtype=np.uint8).repeat(3).tobytes()
_JPEG_LS_SYNTAXES = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
# This module is also a pydicom plugin, for the compressions that Pillow cannot decode.
DECODER_DEPENDENCIES = dict.fromkeys(
    (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *_JPEG_LS_SYNTAXES),
    ("imagecodecs",),
)


def is_available(syntax: str) -> bool:
    """Return whether `decode_frame` supports `syntax`; pydicom's plugin interface names this."""
    return syntax in DECODER_DEPENDENCIES


def decode_frame(data: bytes, runner: DecodeRunner) -> bytearray:
    if runner.transfer_syntax in _JPEG_LS_SYNTAXES:
        pixels = imagecodecs.jpegls_decode(data)
    else:  # pydicom converts the colors.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return bytearray(pixels.tobytes())


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin("srf-studio", (__name__, decode_frame.__name__))


def decode_image(file: IO[bytes]) -> Picture:
    with warnings.catch_warnings(action="ignore"):  # They quote nonconforming patient fields.
        return _read_dataset(pydicom.dcmread(file, force=True))


def _read_dataset(dataset: pydicom.Dataset) -> Picture:
    if not any(keyword in dataset for keyword in _PIXEL_KEYWORDS):
        raise UnusableFileError("it has no images")
    syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    dataset.file_meta.TransferSyntaxUID = syntax
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    check_pixel_count(frame_count * dataset.Rows * dataset.Columns)
    pixels, photometric = dataset.pixel_array, dataset.PhotometricInterpretation
    has_samples = dataset.SamplesPerPixel > 1
    if photometric == "PALETTE COLOR":
        pixels, has_samples = apply_color_lut(pixels, dataset), True
    frame_interval = to_positive_float(dataset.get("FrameTime"), 1e-3)
    increments = np.atleast_1d(dataset.get("FrameTimeVector") or ()).astype(float)
    axes = ("T" if frame_interval or increments.size else "Z") + "YX" + "S" * has_samples
    spacing = _find_value(dataset, "PixelSpacing") or dataset.get("ImagerPixelSpacing") or ()
    lengths = [to_positive_float(value, 1e3) for value in np.atleast_1d(spacing)]
    z_spacing = _find_value(dataset, "SpacingBetweenSlices") or _find_value(
        dataset, "SliceThickness"
    )
    acquisition = Acquisition(
        z_spacing=to_positive_float(z_spacing, 1e3),
        frame_interval=frame_interval,
        frame_times=tuple((np.cumsum(increments) / 1000).tolist()),
        channel_luts=(_INVERTED_LUT,) * (photometric == "MONOCHROME1"),
    )
    picture = create_image(
        pixels,
        axes[-pixels.ndim :],
        acquisition,
        lengths[::-1] if len(lengths) == 2 else (None, None),
        None if photometric == "PALETTE COLOR" else dataset.get("BitsStored"),
    )
    return picture.with_metadata(
        icc=dataset.get("ICCProfile") or b"",
        attachments=(Attachment("DICOM header, with the patient's data,"),),
        notes=tuple(_list_notes(dataset)),
    )


def _find_value(dataset: pydicom.Dataset, keyword: str) -> Any:
    """Return an attribute of `dataset`, or of the functional groups of its first frame."""
    groups = [
        *dataset.get("SharedFunctionalGroupsSequence", [])[:1],
        *dataset.get("PerFrameFunctionalGroupsSequence", [])[:1],
    ]
    values = (e.value for group in groups for e in group.iterall() if e.keyword == keyword)
    return dataset.get(keyword) if keyword in dataset else next(values, None)


def _list_notes(dataset: pydicom.Dataset) -> list[str]:
    slope = float(_find_value(dataset, "RescaleSlope") or 1)
    intercept = float(_find_value(dataset, "RescaleIntercept") or 0)
    conditions = {
        f"Its stored values are kept; the modality's units are {slope:g} × value {intercept:+g}.": (
            (slope, intercept) != (1, 0)
        ),
        "Its stored values are kept; DICOM viewers show the lowest as white.": (
            dataset.PhotometricInterpretation == "MONOCHROME1"
        ),
        "Its pixels contain text that may identify the patient.": (
            dataset.get("BurnedInAnnotation") == "YES"
        ),
    }
    return [note for note, applies in conditions.items() if applies]
