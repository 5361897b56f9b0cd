"""The camera, lens and exposure of a photo, as text."""

from PIL.ExifTags import Base

from srf_studio.core.metadata import Metadata
from srf_studio.files.exif_directories import Exif


def describe_camera_data(metadata: Metadata) -> list[str]:
    """Return a line each for the exposure, camera, lens and date that the EXIF data records."""
    exif = Exif.from_bytes(metadata.exif)

    def get_text(tag: int) -> str:
        entry = exif.primary_ifd.get(tag) or exif.exif_ifd.get(tag)
        return entry.text.partition("\0")[0].strip() if entry else ""

    def get_number(tag: int) -> float:
        entry = exif.exif_ifd.get(tag)
        return entry.number if entry and entry.data else 0

    seconds = get_number(Base.ExposureTime)
    is_fraction = 0 < seconds < 0.3
    formats_and_values = (
        ("ISO {:.0f}", get_number(Base.ISOSpeedRatings)),
        ("1/{:.0f} s", 1 / seconds) if is_fraction else ("{:.3g} s", seconds),
        ("f/{:.2g}", get_number(Base.FNumber)),
        ("{:.4g} mm", round(get_number(Base.FocalLength), 1)),
    )
    exposure = "  ".join(text.format(value) for text, value in formats_and_values if value > 0)
    make, model = get_text(Base.Make), get_text(Base.Model)
    camera = model if make.partition(" ")[0].lower() in model.lower() else f"{make} {model}"
    date = get_text(Base.DateTimeOriginal).replace(":", "-", 2)[: len("YYYY-MM-DD HH:MM")]
    return [line for line in (exposure, camera.strip(), get_text(Base.LensModel), date) if line]
