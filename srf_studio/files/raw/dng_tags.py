"""The calibration tags of a DNG file that LibRaw ignores or rounds."""

import io
from dataclasses import replace

import numpy as np
import tifffile
from tifffile import DATATYPE, PHOTOMETRIC, TiffPage

from srf_studio.core.arrays import Array, Rect
from srf_studio.files.raw.opcodes import parse_opcode_list
from srf_studio.files.raw.sensor import SensorImage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
DNG_VERSION, BASELINE_EXPOSURE = 50706, 50730
_BLACK_LEVEL_REPEAT, _BLACK_LEVEL, _BLACK_LEVEL_DELTAS = 50713, 50714, (50716, 50715)
_CROP_ORIGIN, _CROP_SIZE, _ACTIVE_AREA = 50719, 50720, 50829
_ANALOG_BALANCE, _BASELINE_EXPOSURE_OFFSET, _NOISE_PROFILE = 50727, 51109, 51041
_COLOR_MATRICES, _CALIBRATIONS, _ILLUMINANTS = (50721, 50722), (50723, 50724), (50778, 50779)
_MOSAIC_OPCODE_LISTS, _RGB_OPCODE_LIST = (51008, 51009), 51022
_DAYLIGHT_ILLUMINANTS = (21, 1, 4, 9, 10, 20, 22, 23)  # EXIF LightSource codes; D65 is first.


class DngTags:
    """The tags of a DNG's raw image and of its primary IFD; empty for other RAW formats."""

    def __init__(self, file_bytes: bytes) -> None:
        self.entries: dict[int, tuple[int, int, bytes]] = {}
        """The TIFF type, count and stored bytes of each tag."""
        self.byte_order = "<" if file_bytes.startswith(b"II") else ">"
        self.has_integer_samples = False
        if not file_bytes.startswith(TIFF_SIGNATURES):
            return
        with tifffile.TiffFile(io.BytesIO(file_bytes)) as tiff:
            first_page = tiff.pages.first
            if DNG_VERSION not in first_page.tags:
                return
            pages = [first_page, *(page.aspage() for page in first_page.pages or ())]
            raw_page = next(filter(_is_raw_page, pages), first_page)
            self.has_integer_samples = raw_page.sampleformat == tifffile.SAMPLEFORMAT.UINT
            for tag in (*first_page.tags, *raw_page.tags):
                data = file_bytes[tag.valueoffset : tag.valueoffset + tag.valuebytecount]
                self.entries[tag.code] = (tag.dtype, tag.count, data)

    def read_numbers(self, code: int, default: object = ()) -> Array:
        """Return the values of tag `code` as floats. A zero denominator gives 0."""
        if code not in self.entries:
            return np.array(default, float)
        values: Array = self._read_items(code).astype(float)
        if self.entries[code][0] in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):
            values = values[::2] / np.where(values[1::2], values[1::2], np.inf)
        return values

    def copy_tag(self, code: int) -> tuple[int, int, int, object]:
        """Return tag `code` in the form of tifffile's `extratags`."""
        tag_type, count, data = self.entries[code]
        items = self._read_items(code)
        return code, tag_type, count, data if items.itemsize == 1 else items.tolist()

    def read_active_area(self) -> Rect | None:
        area = self.read_numbers(_ACTIVE_AREA)
        return Rect(*map(int, area)) if len(area) == 4 else None

    def read_black_levels(self) -> Array | None:
        """Return one period of the mosaic's black level, including the mean of its deltas."""
        if _BLACK_LEVEL not in self.entries or not self.has_integer_samples:
            return None
        period = self.read_numbers(_BLACK_LEVEL_REPEAT, (1, 1)).astype(int)
        levels = self.read_numbers(_BLACK_LEVEL)
        if levels.size != period.prod():
            return None
        delta = sum(self.read_numbers(code, [0]).mean() for code in _BLACK_LEVEL_DELTAS)
        return levels.reshape(period) + delta

    def read_xyz_to_camera(self) -> Array | None:
        """Return the color matrix of the calibration illuminant that is closest to daylight."""
        indices = [i for i in (1, 0) if self.read_numbers(_COLOR_MATRICES[i]).size == 9]
        if not indices:
            return None
        index = next(
            (
                i
                for illuminant in _DAYLIGHT_ILLUMINANTS
                for i in indices
                if illuminant in self.read_numbers(_ILLUMINANTS[i])
            ),
            indices[0],
        )
        matrix: Array = (
            np.diag(self.read_numbers(_ANALOG_BALANCE, np.ones(3)))
            @ self.read_numbers(_CALIBRATIONS[index], np.eye(3)).reshape(3, 3)
            @ self.read_numbers(_COLOR_MATRICES[index]).reshape(3, 3)
        )
        return matrix

    def apply_to(self, sensor: SensorImage) -> SensorImage:
        """Return `sensor` with the default crop, baseline exposure, noise profile and opcodes."""
        sensor = replace(
            sensor,
            crop=self._read_crop(sensor.bounds),
            baseline_exposure=sum(
                float(self.read_numbers(code).sum())
                for code in (BASELINE_EXPOSURE, _BASELINE_EXPOSURE_OFFSET)
            ),
            noise_profile=self._read_noise_profile(),
        )
        for code in (*_MOSAIC_OPCODE_LISTS, _RGB_OPCODE_LIST):
            if code in self.entries:
                has_color_planes = not sensor.is_monochrome and (
                    code == _RGB_OPCODE_LIST or sensor.pattern is None
                )
                gain_maps, unsupported_descriptions = parse_opcode_list(
                    self.entries[code][2], sensor.bounds, has_color_planes
                )
                sensor.gain_maps += tuple(gain_maps)
                sensor.notes += [
                    f"Its DNG {description} is not applied."
                    for description in sorted(unsupported_descriptions)
                ]
        return sensor

    def _read_items(self, code: int) -> Array:
        tag_type, _, data = self.entries[code]
        item_format = tifffile.TIFF.DATA_FORMATS[tag_type][-1].replace("s", "B")
        return np.frombuffer(data, self.byte_order + item_format)

    def _read_crop(self, bounds: Rect) -> Rect:
        left, top = map(round, self.read_numbers(_CROP_ORIGIN, (0, 0)))
        width, height = map(round, self.read_numbers(_CROP_SIZE, bounds.shape[::-1]))
        crop = Rect(top, left, top + height, left + width).intersect_with(bounds)
        return crop if crop.size else bounds

    def _read_noise_profile(self) -> Array | None:
        values = self.read_numbers(_NOISE_PROFILE)
        if len(values) not in (2, 6) or not ((values < 1).all() and (values[::2] > 0).all()):
            return None
        return np.resize(values.clip(0), (3, 2))


def _is_raw_page(page: TiffPage) -> bool:
    return page.subfiletype == 0 and page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
