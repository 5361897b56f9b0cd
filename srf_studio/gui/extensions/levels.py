"""Levels: sliders in the image's units, for all channels or for one."""

import math
from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker

from srf_studio.core.arrays import Array
from srf_studio.core.picture import RGB
from srf_studio.files.levels import get_full_scale
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    Slider,
    create_label,
    create_options_combo_box,
    create_row,
)
from srf_studio.operations.levels import MAX_GAMMA, MIN_GAMMA, LevelsParameters

_GAMMA_CURVE = 3.46  # Puts a gamma of 1 in the middle of the slider.


class LevelsExtension(Extension):
    replaced_fields = ("black", "white", "gamma")

    def create_controls(self) -> list[LayoutItem]:
        self._channel_box = create_options_combo_box(
            "levels_channel", "The channel that the sliders change.", {}
        )
        self._defaults, self._channel_count = {"black": 0.0, "white": 1.0, "gamma": 1.0}, 1
        self._sliders = {}
        for field in map(LevelsParameters.describe_field, self.replaced_fields):
            slider = self._sliders[field.name] = Slider(
                field.title,
                MIN_GAMMA,
                MAX_GAMMA,
                field.description,
                name=f"levels_{field.name}",
                decimals=2,
                curve=_GAMMA_CURVE if field.name == "gamma" else 1,
            )
            slider.changed.connect(partial(self._set_level, field.name))
        self._channel_box.currentIndexChanged.connect(self._show_values)
        self.workspace.parameters.changed.connect(self._show_values)
        self.workspace.image.document_changed.connect(self._reset_state)
        self.workspace.display.transform_changed.connect(self._update_ranges)
        return [
            create_row(create_label("Channel"), None, self._channel_box),
            *self._sliders.values(),
        ]

    def get_apply_text(self, *, is_editing: bool) -> str:
        return "Apply Levels Again" if is_editing else "Apply Levels"

    def _reset_state(self) -> None:
        """List the image's channels, and drop values that were in another image's units."""
        if (picture := self.workspace.image.picture) is None:
            self.workspace.parameters.clear_parameters(self.operation)
            return
        last_plane = picture.list_planes(picture.list_frames()[-1])[-1]
        count = self._channel_count = (last_plane.channel + 1) * picture.get_plane(
            last_plane
        ).shape[2]
        is_rgb = count == len(RGB) and picture.samples[:3] == RGB
        names = [name.title() for name in RGB] if is_rgb else [str(n + 1) for n in range(count)]
        with QSignalBlocker(self._channel_box):
            self._channel_box.clear()
            self._channel_box.addItems(["All", *(names if count > 1 else ())])

    def _update_ranges(self) -> None:
        spec, levels = self.workspace.display.spec, self.workspace.display.levels
        if spec is None:
            return
        full_scale = self._defaults["white"] = get_full_scale(spec.dtype)
        low, high = min(levels.black, 0), max(levels.white, full_scale)
        decimals = max(3 - math.floor(math.log10(high - low)), 3) if spec.dtype.kind == "f" else 0
        for name in ("black", "white"):
            self._sliders[name].set_range(low, high, decimals)
        self._show_values()

    def _get_levels(self, name: str) -> Array:
        """Return the value of the field `name` for each channel."""
        value = self.get_value(name)
        return np.resize(self._defaults[name] if value is None else value, self._channel_count)

    def _get_channels(self) -> slice:
        index = self._channel_box.currentIndex()
        return slice(index - 1, index) if index > 0 else slice(None)

    def _show_values(self) -> None:
        for name, slider in self._sliders.items():
            slider.set_value(self._get_levels(name)[self._get_channels()].mean())

    def _set_level(self, name: str, value: float) -> None:
        """Move the selected channels together, so that their mean is `value`."""
        levels, channels = self._get_levels(name).astype(float), self._get_channels()
        levels[channels] = value + (levels[channels] - levels[channels].mean()).round(12)
        levels = levels.clip(MIN_GAMMA, MAX_GAMMA) if name == "gamma" else levels
        bounds = {key: self._get_levels(key) for key in ("black", "white")} | {name: levels}
        if (bounds["black"] >= bounds["white"]).any():
            self._show_values()
            return
        new_value = tuple(levels.tolist()) if np.ptp(levels) else float(levels[0])
        self.change_values(self._sliders[name].drag_id, **{name: new_value})
