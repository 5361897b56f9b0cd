"""Image metadata, independent of the file format."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

NO_UNIT, INCH, CENTIMETER = 1, 2, 3
"""Values of the TIFF ResolutionUnit tag."""
GAIN_MAP, MOTION_VIDEO = "gain map", "motion photo video"
"""Values of `Attachment.kind`."""
StagePosition = tuple[float | None, float | None, float | None]
"""x, y and z in micrometers."""
UNKNOWN_POSITION: StagePosition = (None, None, None)


@dataclass(frozen=True)
class StackHeader:
    """An ImageJ, OME or tifffile stack description: voxel size, channel names and so on."""

    kind: Literal["imagej", "ome", "shaped"]
    description: str
    shape: tuple[int, ...]
    """The pixel array shape for which `description` is valid."""
    byte_order: Literal["<", ">"] = "<"
    imagej_blocks: bytes = b""
    imagej_block_sizes: tuple[int, ...] = ()
    colour_map: tuple[int, ...] = ()


@dataclass(frozen=True)
class SourceHeader:
    """A header of the source file. Only its own format saves it, unless `is_annotation`."""

    format: str
    text: str = field(default="", repr=False)
    """FITS cards, one on each line; otherwise XML or JSON."""
    data: bytes = field(default=b"", repr=False)
    """The binary MRC header, or the content of a FITS table."""
    shape: tuple[int, ...] = ()
    """The pixel array shape for which its coordinates are valid; () if it describes no image."""
    is_annotation: bool = False
    """A microscope vendor's metadata, which OME-TIFF and OME-Zarr store as text."""


@dataclass(frozen=True)
class RawSource:
    """The camera RAW file that an image was read from, kept so that it can be developed again."""

    file_bytes: bytes = field(repr=False)

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Values derived from `file_bytes`, which are neither stored nor pickled."""
        return {}

    def __getstate__(self) -> dict[str, bytes]:
        return {"file_bytes": self.file_bytes}


@dataclass(frozen=True)
class RawRendering:
    """The resolved settings that map a RAW file's sensor data to an image's pixels."""

    gains: tuple[float, ...]
    """The white balance multipliers of red, green and blue; the smallest is 1."""
    exposure: float
    """In stops, including the file's baseline exposure."""
    highlights: float = 0
    color_space: str = "srgb"
    denoise: float | None = None
    """The strength of the network; None if the mosaic was only interpolated."""


@dataclass(frozen=True)
class Acquisition:
    """Microscope metadata in a format-independent form, from which OME-XML can be created.

    The pixel size is `Metadata.resolution`. Stage positions of equal shape form the first axis,
    `POSITION_AXIS`; others are `Picture.other_pages`.
    """

    length_unit: float | None = None
    """Micrometers per unit of `Metadata.resolution`, if its `resolution_unit` is `NO_UNIT`."""
    z_spacing: float | None = None
    """In micrometers."""
    frame_interval: float | None = None
    """In seconds."""
    channel_names: tuple[str, ...] = ()
    position_names: tuple[str, ...] = ()
    channel_colors: tuple[str, ...] = ()
    """Each channel's color as "#rrggbb", or an empty string if it has none."""
    channel_luts: tuple[bytes, ...] = field(default=(), repr=False)
    """ImageJ's lookup tables, each 256 RGB triples."""
    frame_times: tuple[float, ...] = ()
    """The time of each index of the axis T, in seconds."""
    stage_positions: tuple[StagePosition, ...] = ()
    """The stage coordinates of the first plane of each position."""

    @property
    def stage_position(self) -> StagePosition:
        """The first of `stage_positions`, or `UNKNOWN_POSITION`."""
        return self.stage_positions[0] if self.stage_positions else UNKNOWN_POSITION

    def select_frame(self, channel: slice, position: slice, time: slice) -> "Acquisition":
        """Return the metadata of a subset of the channels, positions and time points."""
        return replace(
            self,
            channel_names=self.channel_names[channel],
            channel_colors=self.channel_colors[channel],
            channel_luts=self.channel_luts[channel],
            position_names=self.position_names[position],
            frame_times=self.frame_times[time],
            stage_positions=self.stage_positions[position],
        )


@dataclass(frozen=True)
class Attachment:
    """Content embedded beside the image, such as a gain map or a motion photo's video."""

    kind: str
    """The name used in messages."""
    data: bytes = field(default=b"", repr=False)
    """The content as a JPEG file stores it; empty if it cannot be saved."""
    attributes: int = 0
    """The attribute field of its entry in the Multi-Picture Format index."""
    declaration: bytes = b""
    """The primary image's ISO 21496-1 segment, which declares a gain map."""


@dataclass(frozen=True)
class JpegSource:
    """The source JPEG, from which a masked edit copies the blocks that it did not change."""

    data: bytes = field(repr=False)
    """The file without its metadata segments."""
    size: tuple[int, int]
    """The upright height and width."""
    orientation: int = 1


@dataclass(frozen=True)
class Metadata:
    format: str = ""
    """The name of the source file's format."""
    icc: bytes = b""
    exif: bytes = b""
    """EXIF data with the orientation reset and the thumbnail removed."""
    xmp: bytes = b""
    iptc: bytes = b""
    paths: bytes = b""
    """Photoshop resource blocks that define paths, including the clipping path."""
    resolution: tuple[float, float] | None = None
    """Horizontal and vertical pixels per `resolution_unit`."""
    resolution_unit: int = INCH
    text: dict[str, str] = field(default_factory=dict)
    """PNG text chunks; a JPEG comment is stored under "Comment"."""
    png_chunks: dict[str, bytes] = field(default_factory=dict)
    """PNG color space chunks: cHRM, cICP, gAMA and sRGB."""
    maximum: int | None = None
    """The maximum value of a PNM or AVIF file above 8 bits; it is scaled to 65535 in memory."""
    significant_bits: int | None = None
    """The declared bit depth of unsigned samples that keep their scale in a wider dtype."""
    nodata: float | None = None
    """The sample value that marks missing data, such as a GeoTIFF's GDAL_NODATA."""
    stack: StackHeader | None = None
    acquisition: Acquisition | None = None
    source_headers: tuple[SourceHeader, ...] = ()
    is_independent: bool = False
    """This one of `Picture.other_pages` is a separate acquisition, to restore like the first."""
    page_text: tuple[dict[str, str], ...] = ()
    """The text tags of each TIFF page of a stack, such as ImageDescription, by tag name."""
    compression: Literal["none", "lzw", "deflate", "packbits", "zstd", "lzma"] = "none"
    """The compression for TIFF output."""
    predictor: bool = False
    """Use a predictor with `compression`."""
    planar: bool = False
    """The TIFF stores each sample as a separate plane."""
    premultiplied: bool = False
    """The TIFF stores premultiplied alpha. In memory, alpha is always straight."""
    infrared: bool = False
    """The TIFF page is marked as a scanner's infrared channel."""
    durations: tuple[int, ...] = ()
    """The duration of each animation frame in milliseconds."""
    loops: int = 0
    raw: RawSource | None = None
    raw_rendering: RawRendering | None = None
    attachments: tuple[Attachment, ...] = ()
    jpeg_source: JpegSource | None = None
    file_mode: int | None = None
    """The source file's permission bits. A saved file grants other users no more than these."""
    history: tuple[str, ...] = ()
    """Operations applied since the image was read; saved in the XMP."""
    notes: tuple[str, ...] = ()
    """Messages for the user about file content that is not displayed or restored."""

    @property
    def dpi(self) -> tuple[float, float] | None:
        if self.resolution is None or self.resolution_unit not in (INCH, CENTIMETER):
            return None
        factor = 2.54 if self.resolution_unit == CENTIMETER else 1
        return self.resolution[0] * factor, self.resolution[1] * factor

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """The width and height of a pixel in micrometers."""
        unit = {INCH: 25_400.0, CENTIMETER: 10_000.0}.get(self.resolution_unit)
        unit = unit or (self.acquisition.length_unit if self.acquisition else None)
        if self.resolution is None or unit is None:
            return None
        return unit / self.resolution[0], unit / self.resolution[1]

    @property
    def calibrated_pixel_size(self) -> tuple[float, float] | None:
        """`pixel_size` if it measures the specimen, as for a scale bar; None for a print's dpi."""
        return self.pixel_size if self.acquisition and self.resolution_unit != INCH else None

    @property
    def is_cropped_or_rotated(self) -> bool:
        return any(entry["job"] in ("crop", "rotate") for entry in self.parse_history())

    def get_source_header(self, format_name: str) -> SourceHeader | None:
        """Return the header of the image itself, if it was read from that format."""
        return next((h for h in self.source_headers if h.format == format_name and h.shape), None)

    def parse_history(self) -> list[dict[str, Any]]:
        """Return the entries of `history`; the key "job" names the operation."""
        return [json.loads(entry) for entry in self.history]


def format_history_entry(operation: str, settings: Any) -> str:
    """Return a JSON history entry for `operation` and its `settings`, a `Parameters` instance."""

    def to_json_value(value: Any) -> object:
        if isinstance(value, Path):
            return value.name  # Omit the directory for privacy.
        if hasattr(value, "card"):  # A model that has no path.
            return str(value)
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", context=to_json_value)
        return f"array of shape {value.shape}"

    explicit_settings = {
        name: value
        for name, value in settings
        if value is not None and not (isinstance(value, tuple) and not value)
    }
    return json.dumps({"job": operation, **explicit_settings}, default=to_json_value)
