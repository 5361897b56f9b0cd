"""The Restore and Inspect layouts, and the switch between them."""

from functools import partial
from typing import cast

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QTabBar, QToolButton, QWidget

from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.photo_info import PhotoInfoPanel
from srf_studio.gui.panels.widgets import create_action_button, create_row
from srf_studio.gui.settings_store import read_setting, write_setting
from srf_studio.gui.state.view import (
    EDIT_PANEL,
    IMAGE_VIEW,
    INSPECT_LAYOUT,
    INSPECT_PANEL,
    RESTORE_LAYOUT,
    RESTORE_VIEWS,
)
from srf_studio.gui.window import MainWindow

_MIN_SCREEN_HEIGHT_FOR_PLOTS = 640
_MAX_PREVIEWED_PIXELS = 110_000_000  # The preview goes on to render the whole image.
_INITIAL_VIEW = "Orientation"
_INITIAL_PLOT = "Marginals"  # Unlike Convergence, it needs no run.
_LAYOUTS = {
    RESTORE_LAYOUT: ("F9", "The photo, its steps, the histogram and the camera data"),
    INSPECT_LAYOUT: ("F10", "The steering, the statistics and the convergence"),
}


def _set_tab_visible(tabs: QTabBar, index: int, is_visible: bool) -> None:
    # Without a change, `setTabVisible` cancels a pending layout; it never updates the size hint.
    if tabs.isTabVisible(index) != is_visible:
        tabs.setTabVisible(index, is_visible)
        tabs.updateGeometry()


class LayoutController(QObject):
    """Create it after all views, panels and plots have been added."""

    def __init__(
        self,
        window: MainWindow,
        open_controller: OpenController,
        history_panel: QWidget,
        export_action: QAction,
    ) -> None:
        super().__init__(window)
        self._window, self._view = window, window.workspace.view
        self._history_panel, self._is_preview_pending = history_panel, False
        self._preview_action = cast(QAction, window.findChild(QAction, "preview"))
        self._is_preview_automatic = False
        for signal in (self._preview_action.toggled, window.workspace.parameters.edited):
            signal.connect(self._end_automatic_preview)
        window.areas.sidebar_layout.addWidget(PhotoInfoPanel(window.workspace))
        window.get_menu("View").addSeparator()
        self._actions, group = dict[str, QAction](), QActionGroup(self)
        header_row = create_row(spacing=0)
        for name, (shortcut, tooltip) in _LAYOUTS.items():
            action = self._actions[name] = window.add_action(
                "View",
                f"{name} Layout",
                partial(self._select_layout, name),
                name=f"{name.lower()}_layout",
                shortcut=shortcut,
                tooltip=tooltip,
            )
            action.setIconText(name)
            action.setCheckable(True)
            group.addAction(action)
            button = QToolButton()
            button.setDefaultAction(action)
            button.setObjectName(f"{name.lower()}_layout_button")
            button.setProperty("segment", True)
            header_row.addWidget(button)
        header_row.addStretch(1)
        header_row.addWidget(create_action_button(export_action, "Export…"))
        header_row.setContentsMargins(12, 6, 10, 2)
        window.areas.side_layout.insertLayout(0, header_row)
        plots_fit = window.screen().availableGeometry().height() >= _MIN_SCREEN_HEIGHT_FOR_PLOTS
        self._plots_action = window.add_action(
            "View",
            "&Plots",
            self._toggle_plots,
            name="show_plots",
            shortcut="F8",
            checked=read_setting("plots", plots_fit),
        )
        if read_setting("layout", RESTORE_LAYOUT) == INSPECT_LAYOUT:
            self._view.layout.set_value(INSPECT_LAYOUT)
        self._apply_layout()
        self._view.layout.changed.connect(self._on_layout_changed)
        window.workspace.image.document_changed.connect(self._avoid_empty_plot)
        open_controller.opened.connect(self._request_preview)
        window.installEventFilter(self)

    @property
    def _is_inspecting(self) -> bool:
        return self._view.layout.value == INSPECT_LAYOUT

    def _select_layout(self, name: str) -> None:
        shows_steering = name == INSPECT_LAYOUT and not self._is_inspecting
        self._view.layout.set_value(name)
        if shows_steering and self._window.workspace.image.has_picture():
            self._window.show_view(_INITIAL_VIEW)

    def _on_layout_changed(self) -> None:
        write_setting("layout", self._view.layout.value)
        if self._is_preview_automatic:  # The measurements must describe the image, not its preview.
            self._preview_action.setChecked(False)
        self._apply_layout()
        self._avoid_empty_plot()

    def _apply_layout(self) -> None:
        window, is_inspecting = self._window, self._is_inspecting
        if not is_inspecting:
            if self._view.name.value not in RESTORE_VIEWS:
                window.show_view(IMAGE_VIEW)
            if self._view.panel.value == INSPECT_PANEL:
                window.show_panel(EDIT_PANEL)
        self._actions[self._view.layout.value].setChecked(True)
        for index in range(window.areas.view_tabs.count()):
            is_shared = window.areas.view_tabs.tabText(index) in RESTORE_VIEWS
            _set_tab_visible(window.areas.view_tabs, index, is_inspecting or is_shared)
        tabs = window.areas.panel_tabs
        for index in range(tabs.count()):
            _set_tab_visible(tabs, index, is_inspecting or tabs.tabText(index) != INSPECT_PANEL)
        tabs.setVisible(sum(map(tabs.isTabVisible, range(tabs.count()))) > 1)
        window.areas.sidebar.setVisible(not is_inspecting)
        if is_inspecting:
            window.areas.add_side_widget(self._history_panel)
        else:
            window.areas.sidebar_layout.addWidget(self._history_panel, 1)
        self._plots_action.setEnabled(is_inspecting)
        window.areas.plots.setVisible(is_inspecting and self._plots_action.isChecked())

    def _toggle_plots(self) -> None:
        write_setting("plots", self._plots_action.isChecked())
        self._apply_layout()

    def _avoid_empty_plot(self) -> None:
        plots = self._window.areas.plots
        titles = [plots.tabText(index) for index in range(plots.count())]
        is_empty = not getattr(plots.currentWidget(), "charts", None)
        if self._is_inspecting and is_empty and titles[plots.currentIndex()] == "Convergence":
            plots.setCurrentIndex(titles.index(_INITIAL_PLOT))

    def _request_preview(self) -> None:
        """Preview the denoising of a photo without steps, once the window is on screen."""
        workspace, window = self._window.workspace, self._window
        self._is_preview_pending = not window.isVisible()
        if (
            window.isVisible()
            and not (self._is_inspecting or workspace.image.nodes)
            and workspace.steps.operation == "denoise"
            and self._preview_action.isEnabled()
            and window.canvas.bounds.size <= _MAX_PREVIEWED_PIXELS
            and read_setting("preview_on_open", True)
        ):
            self._preview_action.setChecked(True)
            self._is_preview_automatic = True

    def _end_automatic_preview(self) -> None:
        self._is_preview_automatic = False

    @called_by_qt
    def eventFilter(self, target: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show and self._is_preview_pending:
            self._request_preview()
        return False
