"""The file format registry. It does not import NumPy; codecs are imported on first use.

A codec module defines `decode_image(file) -> Picture` and, unless the format is read-only,
`encode_image(file, picture, encoding)`. OME-Zarr's reads and writes a directory instead.
"""

import os
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from srf_studio.core.errors import InvalidInputError
from srf_studio.files.errors import PathLike, UnusableFileError

MAX_PIXELS = 500_000_000
"""The maximum pixel count of one file, summed over all planes and pages."""
SIGNATURE_BYTES = 212
_ZARR_METADATA_NAMES = ("zarr.json", ".zgroup")


class EncodingOptions(NamedTuple):
    """Encoder options for lossy formats."""

    quality: int | None = None
    """1 to 100. None means 95 for JPEG and AVIF, and lossless for WebP and JPEG XL."""
    subsampling: bool = False
    """Use 4:2:0 chroma subsampling."""


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    signature: bytes
    """A regular expression that matches the start of the file."""
    max_bit_depth: int = 0
    """The maximum bit depth of writable unsigned samples; 0 for a read-only format."""
    features: frozenset[str] = frozenset()
    max_dimension: int = 2**31 - 1
    dtypes: tuple[str, ...] = ()
    """If given, the only writable dtypes, from narrow to wide. Others are cast to one of them."""

    def holds_dtype(self, name: str) -> bool:
        if self.dtypes:
            return name in self.dtypes
        is_unsigned = name.startswith("uint") and int(name[4:]) <= self.max_bit_depth
        return is_unsigned or not self.features.isdisjoint(("floats", name))

    def load_codec(self) -> ModuleType:
        name = self.name.lower().replace("jpeg xl", "jxl").replace("-", "_")
        return import_module(f"srf_studio.files.codecs.{name}")


def _parse_features(features: str) -> frozenset[str]:
    return frozenset(features.split())


_RAW_EXTENSIONS = (
    ".dng .cr2 .cr3 .crw .nef .nrw .arw .srf .sr2 .raf .orf .rw2 .rwl .pef .srw .3fr .iiq .erf"
    " .kdc .dcr .mef .mos .mrw"
)
_ANIMATION_FEATURES = _parse_features("alpha metadata animation")

JPEG = Format(
    "JPEG",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    rb"\xff\xd8\xff",
    8,
    _parse_features("ink metadata"),
    65_500,
)
PNG = Format("PNG", (".png", ".apng"), rb"\x89PNG", 16, _ANIMATION_FEATURES, 1_000_000)
TIFF = Format(
    "TIFF",
    (".tif", ".tiff", ".btf"),
    rb"II[*+]\0|MM\0[*+]",
    64,
    _parse_features("alpha ink metadata planes channels pages floats"),
)
# Still images may also have 10 or 12 bits; see `conversion.select_avif_depth`.
AVIF = Format("AVIF", (".avif",), rb"....ftyp(....){0,8}avi[fs]", 8, _ANIMATION_FEATURES, 16_384)
HEIC = Format("HEIC", (".heic", ".heif", ".hif"), rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)")
RAW = Format(
    "RAW",
    tuple(_RAW_EXTENSIONS.split()),
    # Other RAW formats have a TIFF signature; the TIFF codec delegates them to the RAW codec.
    rb"II\*\0....(CR|IIII)|IIR[OS]|MMOR|IIU\0|FUJIFILM|....ftypcrx |II....HEAPCCDR|\0MRM",
)
# RAW reads these files, so the signature never matches.
DNG = Format("DNG", (".dng",), rb"(?!)", 16, _parse_features("metadata"), 65_000)
OME_ZARR = Format(
    "OME-Zarr", (".zarr",), rb"(?!)", 64, _parse_features("alpha planes channels pages floats")
)
FITS = Format(
    "FITS",
    (".fits", ".fit", ".fts"),
    rb"SIMPLE  =",
    64,
    _parse_features("alpha planes channels pages"),
    dtypes=(
        *(f"{kind}{bits}" for bits in (8, 16, 32, 64) for kind in ("uint", "int")),
        *("float32", "float64"),
    ),
)
MRC = Format(
    "MRC",
    (".mrc", ".mrcs", ".map", ".rec", ".st"),
    # The mode, and then the map ID or, in older files, the default order of the axes.
    rb".{12}([\0-\x10\x65]\0{3}|\0{3}[\0-\x10])(.{192}MAP|.{48}\x01\0{3}\x02\0{3}\x03\0{3})",
    16,
    _parse_features("alpha planes channels"),
    dtypes=("int8", "uint16", "int16", "float16", "float32"),
)
OPENEXR = Format(
    "OpenEXR",
    (".exr",),
    rb"v/1\x01",
    32,
    _parse_features("alpha channels pages"),
    dtypes=("float16", "float32"),
)
READ_ONLY_SCIENTIFIC_FORMATS = (
    Format("CZI", (".czi",), rb"ZISRAWFILE"),
    Format("ND2", (".nd2",), rb"\xda\xce\xbe\x0a"),
    Format("LIF", (".lif", ".lof"), rb"\x70\0\0\0....\x2a"),
    # Some files lack the preamble, and begin with an element of group 2 or 8.
    Format("DICOM", (".dcm", ".dicom", ".ima"), rb".{128}DICM|\x08\0[\0-\x18]\0|\x02\0\0\0UL"),
)
"""Their results are saved as OME-TIFF by default."""
FORMATS = (
    JPEG,
    PNG,
    RAW,
    TIFF,
    Format("WebP", (".webp",), rb"RIFF....WEBP", 8, _ANIMATION_FEATURES, 16_383),
    AVIF,
    HEIC,
    Format(
        "JPEG XL",
        (".jxl",),
        rb"\xff\x0a|\0\0\0\x0cJXL ",
        16,
        _parse_features("alpha metadata float32"),
        2**30 - 1,
    ),
    Format("BMP", (".bmp",), rb"BM", 8, _parse_features("alpha")),
    Format("PNM", (".pnm", ".ppm", ".pgm", ".pbm"), rb"P[1-6]\s", 16),
    DNG,
    OME_ZARR,
    FITS,
    MRC,
    OPENEXR,
    *READ_ONLY_SCIENTIFIC_FORMATS,
)
WRITABLE_FORMATS = tuple(format for format in FORMATS if format.max_bit_depth)
EXTENSIONS = frozenset(extension for format in FORMATS for extension in format.extensions)


def detect_format(header: bytes) -> Format:
    """Return the format whose signature matches `header`, a file's first `SIGNATURE_BYTES`."""
    # The first bytes of MRC and DICOM are arbitrary, and may equal another format's signature.
    for format in (MRC, *READ_ONLY_SCIENTIFIC_FORMATS, *FORMATS):
        if re.match(format.signature, header, re.DOTALL):
            return format
    raise UnusableFileError("it is not an image in a known format" if header else "it is empty")


def is_zarr_directory(path: PathLike) -> bool:
    """Return whether `path` is a directory with the metadata of a Zarr group."""
    # `Path.exists` raises for a name that is too long, and in a directory without permission.
    return any(os.path.lexists(Path(path, name)) for name in _ZARR_METADATA_NAMES)


def get_output_format(path: PathLike) -> Format:
    for format in WRITABLE_FORMATS:
        if Path(path).suffix.lower() in format.extensions:
            return format
    suffixes = ", ".join(format.extensions[0] for format in WRITABLE_FORMATS)
    raise InvalidInputError(
        f"Can't write {Path(path).name}: the name must end in one of {suffixes}."
    )


def check_pixel_count(pixel_count: int) -> None:
    """Reject a `pixel_count` above `MAX_PIXELS`. Codecs call this before decoding pixels."""
    if pixel_count > MAX_PIXELS:
        raise UnusableFileError(
            f"it has {-(-pixel_count // 10**6):,} megapixels, "
            f"and the limit is {MAX_PIXELS // 10**6}"
        )
