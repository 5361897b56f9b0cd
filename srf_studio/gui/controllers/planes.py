"""Selection of the displayed plane of a stack, and of its display levels and colors."""

from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSlider, QWidget
from superqt import QDoubleRangeSlider

from srf_studio.analysis.stack_sections import list_depth_axes, list_frames_along
from srf_studio.core.metadata import Acquisition
from srf_studio.core.picture import CMYK, Picture, Plane
from srf_studio.files.channels import Channel
from srf_studio.files.composite import Compositor, apply_lookup_table, list_gray_channels
from srf_studio.files.display import convert_for_display
from srf_studio.files.levels import (
    Levels,
    compute_auto_levels,
    compute_default_levels,
    get_full_scale,
)
from srf_studio.gui.panels.channels import COMPOSITE_MODE, GRAYSCALE_MODE, ChannelBar
from srf_studio.gui.panels.widgets import (
    create_button,
    create_icon_button,
    create_label,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.state.view import VOLUME_VIEW
from srf_studio.gui.window import MainWindow

_AXIS_NAMES = {"P": "Position", "T": "Time", "Z": "Slice", "C": "Channel", "S": "Channel"}


class PlaneController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._sliders: dict[str, QSlider] = {}
        self._custom_levels: dict[int, Levels] = {}
        self._default_levels: dict[int, Levels] = {}
        self._slider_span = Levels(0, 1)
        self._encoding: object = None
        self._is_following_frame = False
        self._channels: list[Channel] = []
        self._channel_bar = ChannelBar()
        self._channel_bar.changed.connect(self._apply_levels)
        self._levels_title = create_label()
        self._axes_layout = create_row(spacing=16)
        self._axes_layout.setContentsMargins(10, 2, 10, 4)
        self._axis_bar = wrap_layout(self._axes_layout)
        self._levels_slider = QDoubleRangeSlider(Qt.Orientation.Horizontal)
        self._levels_slider.setObjectName("display_levels_slider")
        self._levels_slider.setAccessibleName("Display levels")
        self._levels_slider.barColor = window.palette().highlight()
        self._levels_slider.setRange(0, 1)
        self._levels_slider.setSingleStep(0.01)
        self._levels_slider.setToolTip(
            format_tooltip("The values shown as black and white. The pixels don't change.")
        )
        self._levels_slider.valueChanged.connect(self._on_levels_dragged)
        self._levels_label = create_label()
        self._levels_label.setMinimumWidth(
            self._levels_label.fontMetrics().horizontalAdvance("0" * 15)
        )
        self._levels_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        levels_layout = create_row(
            self._levels_title,
            self._levels_slider,
            self._levels_label,
            create_button("Auto", self._apply_automatic_levels),
            create_button("Reset", self._reset_levels),
        )
        levels_layout.setContentsMargins(10, 2, 10, 4)
        levels_layout.setStretch(1, 1)
        self._level_bar = wrap_layout(levels_layout)
        self._level_bar.hide()
        window.areas.add_control_row(self._channel_bar)
        window.areas.add_control_row(self._axis_bar)
        window.areas.add_control_row(self._level_bar)
        add_action = partial(window.add_action, "View", enabled=self._workspace.image.has_picture)
        self._show_levels_action: QAction = add_action(
            "&Display Levels",
            lambda: self._level_bar.setVisible(self._show_levels_action.isChecked()),
            name="display_levels",
            shortcut="Ctrl+L",
            icon="contrast-circle",
            checked=False,
        )
        window.areas.view_bar.insertWidget(2, create_icon_button(self._show_levels_action))
        add_action(
            "&Auto Display Levels",
            self._apply_automatic_levels,
            name="automatic_levels",
            shortcut="Ctrl+Shift+L",
        )
        for text, key, offset in (("&Next Plane", "PgDown", 1), ("P&revious Plane", "PgUp", -1)):
            add_action(
                text,
                partial(self._step_plane, offset),
                shortcut=key,
                enabled=lambda: bool(self._sliders),
            )
        self._workspace.image.document_changed.connect(self._reset_state)
        self._workspace.image.picture_changed.connect(self._on_picture_changed)
        self._workspace.image.frame_changed.connect(self._on_frame_changed)

    def _on_frame_changed(self) -> None:
        image = self._workspace.image
        assert image.picture is not None
        for axis, index in zip(image.picture.axes, image.frame, strict=False):
            if axis in self._sliders:
                self._is_following_frame = True
                self._sliders[axis].setValue(index)
        self._is_following_frame = False
        self._apply_levels()

    def _on_picture_changed(self) -> None:
        """Follow a step that changes the dtype or the color profile."""
        spec = self._workspace.display.spec
        encoding = None if spec is None else (spec.dtype, spec.metadata.icc)
        if encoding not in (None, self._encoding):
            self._default_levels = {}
            self._apply_levels()
        self._encoding = encoding

    def _reset_state(self) -> None:
        self._custom_levels, self._default_levels, self._sliders = {}, {}, {}
        for old_widget in self._axis_bar.findChildren(
            QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly
        ):
            old_widget.hide()
            old_widget.deleteLater()
        picture = self._workspace.image.picture
        self._channels = [] if picture is None else list_gray_channels(picture)
        acquisition = (picture and picture.metadata.acquisition) or Acquisition()
        has_stored_colors = any(acquisition.channel_colors) or bool(acquisition.channel_luts)
        self._channel_bar.set_channels(self._channels, has_stored_colors=has_stored_colors)
        if picture is not None:
            lengths = dict(zip(picture.axes, picture.stack_shape, strict=False))
            lengths["S"] = picture.samples.count("grey")
            current_indices = dict(zip(picture.axes, self._workspace.image.frame, strict=False))
            for axis, length in lengths.items():
                if length > 1:
                    self._add_slider(axis, length, current_indices.get(axis, 0))
            if depth_axes := list_depth_axes(picture):
                button = create_button("Volume", partial(self._window.show_view, VOLUME_VIEW))
                axis = depth_axes[0]
                button.setToolTip(f"X{axis} and Y{axis} sections, and the maximum projection")
                self._axes_layout.addWidget(button)
            self._apply_levels()
            # Grayscale images above 8 bits, such as micrographs, usually need custom levels.
            dtype = picture.pixels.dtype
            is_high_depth_gray = dtype.itemsize > 1 and "grey" in picture.samples
            stretched = self._workspace.display.levels != (0, get_full_scale(dtype))
            self._show_levels_action.setChecked(is_high_depth_gray or stretched)
        self._axis_bar.setVisible(bool(self._sliders))

    def _add_slider(self, axis: str, length: int, index: int) -> None:
        name = _AXIS_NAMES.get(axis, "Plane")
        slider = self._sliders[axis] = QSlider(Qt.Orientation.Horizontal)
        slider.setObjectName(f"axis_{axis}")
        slider.setAccessibleName(name)
        slider.setRange(0, length - 1)
        slider.setPageStep(1 + length // 20)
        slider.setValue(index)
        position_label = create_label(f"{index + 1} / {length}")
        position_label.setMinimumWidth(
            position_label.fontMetrics().horizontalAdvance(f"{length} / {length}")
        )
        self._axes_layout.addWidget(
            wrap_layout(create_row(create_label(name), slider, position_label))
        )
        slider.valueChanged.connect(lambda value: position_label.setText(f"{value + 1} / {length}"))
        slider.valueChanged.connect(self._on_plane_selected)

    def _step_plane(self, offset: int) -> None:
        slider = max(self._sliders.values(), key=QSlider.maximum)
        slider.setValue(slider.value() + offset)

    def _get_axis_index(self, axis: str) -> int:
        return self._sliders[axis].value() if axis in self._sliders else 0

    def _on_plane_selected(self) -> None:
        picture = self._workspace.image.picture
        assert picture is not None
        frame = tuple(map(self._get_axis_index, picture.axes.partition("Y")[0]))
        if frame == self._workspace.image.frame:
            self._apply_levels()
        elif not self._is_following_frame:
            self._workspace.image.set_frame(frame)

    def _get_selected_plane(self) -> Plane:
        image = self._workspace.image
        assert image.picture is not None
        return image.picture.list_planes(image.frame)[self._get_axis_index("S")]

    def _list_displayed_planes(self, picture: Picture) -> list[Plane]:
        if self._channel_bar.mode != COMPOSITE_MODE:
            return [self._get_selected_plane()]
        enabled_channels = self._channel_bar.list_enabled_channels()
        return [
            plane
            for frame in list_frames_along(picture, self._workspace.image.frame, "C")
            for plane in picture.list_planes(frame)
            if plane.channel in enabled_channels
        ]

    def _apply_automatic_levels(self) -> None:
        picture = self._workspace.image.picture
        assert picture is not None
        for plane in self._list_displayed_planes(picture):
            self._custom_levels[plane.channel] = compute_auto_levels(
                picture, plane.frame, picture.list_planes(plane.frame).index(plane)
            )
        self._show_levels_action.setChecked(True)
        self._apply_levels()

    def _reset_levels(self) -> None:
        assert self._workspace.image.picture is not None
        for plane in self._list_displayed_planes(self._workspace.image.picture):
            self._custom_levels.pop(plane.channel, None)
        self._apply_levels()

    def _on_levels_dragged(self, fractions: tuple[float, float]) -> None:
        low, high = self._slider_span
        self._custom_levels[self._get_selected_plane().channel] = Levels(
            *(low + fraction * (high - low) for fraction in fractions)
        )
        self._apply_levels(update_slider=False)

    def _get_levels(self, plane: Plane) -> Levels:
        """Return the displayed levels of the channel of `plane`, and cache its default levels."""
        document, spec = self._workspace.image.document, self._workspace.display.spec
        assert document is not None
        if plane.channel not in self._default_levels:
            picture = document.original
            if spec and spec.dtype != picture.pixels.dtype:
                picture = document.picture
            self._default_levels[plane.channel] = compute_default_levels(
                picture, plane.frame, picture.list_planes(plane.frame).index(plane)
            )
        return self._custom_levels.get(plane.channel, self._default_levels[plane.channel])

    def _create_color_compositor(self, picture: Picture) -> Compositor:
        planes = self._list_displayed_planes(picture)
        tables = [self._channels[plane.channel].lut for plane in planes]
        if not planes:
            planes, tables = [self._get_selected_plane()], [np.zeros((256, 3), np.uint8)]
        transforms = (
            partial(
                apply_lookup_table,
                sample=plane.samples.start,
                levels=self._get_levels(plane),
                lookup_table=table,
            )
            for plane, table in zip(planes, tables, strict=True)
        )
        return Compositor(tuple(zip((plane.frame for plane in planes), transforms, strict=True)))

    def _apply_levels(self, *, update_slider: bool = True) -> None:
        workspace, picture = self._workspace, self._workspace.image.picture
        assert picture is not None
        plane = self._get_selected_plane()
        levels, default_levels = self._get_levels(plane), self._default_levels[plane.channel]
        self._levels_title.setText(
            f"Levels of {self._channels[plane.channel].name:.24}"
            if len(self._channels) > 1
            else "Display levels"
        )
        if update_slider:
            low, high = self._slider_span = Levels(
                min(*default_levels, *levels), max(*default_levels, *levels)
            )
            with QSignalBlocker(self._levels_slider):
                self._levels_slider.setValue(
                    tuple((value - low) / (high - low) for value in levels)
                )
        self._levels_label.setText(f"{levels.black:.5g} to {levels.white:.5g}")
        samples = slice(0, 3) if picture.samples[:4] == CMYK else plane.samples
        template = picture if workspace.display.spec is None else workspace.display.spec.template
        transform = partial(
            convert_for_display, picture=template, levels=levels, channel=samples.start
        )
        compositor = (
            Compositor(((plane.frame, transform),))
            if self._channel_bar.mode == GRAYSCALE_MODE
            else self._create_color_compositor(picture)
        )
        workspace.display.set_transform(
            transform, compositor, channel=plane.channel, levels=levels, samples=samples
        )
