"""The layout of the main window: views, plots, tool bar, sidebar and panels."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QScrollArea,
    QSplitter,
    QStackedWidget,
    QTabBar,
    QTabWidget,
    QWidget,
)
from superqt import QElidingLabel

from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.panels.banner import Banner
from srf_studio.gui.panels.widgets import (
    create_column,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.tab_order import move_focus
from srf_studio.gui.workspace import Workspace

_PANEL_WIDTH = 316
_SIDEBAR_WIDTH = 252
_MIN_PANEL_HEIGHT = 24
_TOOL_BAR_WIDTH = 42
_PLOT_HEIGHT = 215
_HISTORY_HEIGHT = 160


@dataclass(frozen=True)
class _View:
    name: str
    caption: str
    page: QWidget
    options: QWidget | None


def _create_scroll_area(widget: QWidget) -> QScrollArea:
    scroll_area = QScrollArea()
    scroll_area.setWidget(widget)
    scroll_area.setWidgetResizable(True)
    scroll_area.setFrameShape(QFrame.Shape.NoFrame)
    scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return scroll_area


class WindowAreas(QWidget):
    """The central widget. Its public layouts and tab bars are where controllers add widgets."""

    def __init__(self, workspace: Workspace, canvas: Canvas, banner: Banner) -> None:
        super().__init__()
        self._workspace, self._canvas = workspace, canvas
        self._views: list[_View] = []
        self._panel_names: list[str] = []
        self._build_views()
        self._build_panels()
        self._build_pages(self._create_editor(), banner)
        workspace.image.document_changed.connect(self._show_page)

    @property
    def shows_canvas(self) -> bool:
        return self._view_pages.currentWidget() is self._canvas_page

    def add_view(
        self, name: str, caption: str, widget: QWidget | None, options: QWidget | None
    ) -> None:
        if widget is not None:
            self._view_pages.addWidget(widget)
        if options is not None:
            self._view_options.addWidget(options)
            options.hide()
        self._views.append(_View(name, caption, widget or self._canvas_page, options))
        self.view_tabs.addTab(name)

    def select_view(self, name: str) -> None:
        self.view_tabs.setCurrentIndex([view.name for view in self._views].index(name))

    def add_panel(self, title: str, widget: QWidget) -> None:
        self._panels.addWidget(_create_scroll_area(widget))
        self._panel_names.append(title)
        self.panel_tabs.addTab(title)

    def select_panel(self, title: str) -> None:
        self.panel_tabs.setCurrentIndex(self._panel_names.index(title))

    def add_control_row(self, widget: QWidget) -> None:
        """Add `widget` below the views, such as the sliders of a stack."""
        self._view_layout.addWidget(widget)

    def add_plot(self, title: str, widget: QWidget) -> None:
        """Add `widget` as a tab of the bottom plot area."""
        self.plots.addTab(widget, title)

    def add_side_widget(self, widget: QWidget) -> None:
        """Add `widget` below the panels, where it is visible with each of them."""
        self._side_splitter.addWidget(widget)
        self._side_splitter.setSizes([600, _HISTORY_HEIGHT])

    def toggle_focus(self) -> None:
        if not self._canvas.hasFocus():
            self._canvas.setFocus()
        elif self.panel_tabs.isVisible():
            self.panel_tabs.setFocus()
        else:
            move_focus(self._side_splitter, forward=True)

    def _build_views(self) -> None:
        self.view_tabs = QTabBar()
        self.view_tabs.setAccessibleName("Views")
        self.view_tabs.setExpanding(False)
        self.view_tabs.currentChanged.connect(self._show_view)
        self.view_bar = create_row(self.view_tabs, None, spacing=2)
        self._caption = QElidingLabel()
        self._caption.setObjectName("note")
        self._view_options = create_row(self._caption, spacing=10)
        self._view_options.setContentsMargins(10, 4, 8, 4)
        self._view_options.setStretch(0, 1)
        self.canvas_row = create_row(self._canvas, spacing=2)
        self._canvas_page = wrap_layout(self.canvas_row)
        self._view_pages = QStackedWidget()
        self._view_pages.addWidget(self._canvas_page)
        self._view_layout = create_column(
            self.view_bar, self._view_pages, self._view_options, spacing=0
        )
        self._view_layout.setStretch(1, 1)

    def _build_panels(self) -> None:
        self.panel_tabs = QTabBar()
        self.panel_tabs.setObjectName("panels")
        self.panel_tabs.setAccessibleName("Panels")
        self.panel_tabs.setUsesScrollButtons(False)
        self.panel_tabs.currentChanged.connect(self._show_panel)
        self._panels = QStackedWidget()
        self._panels.setMinimumSize(_PANEL_WIDTH, _MIN_PANEL_HEIGHT)
        self.side_layout = create_column(self.panel_tabs, self._panels, spacing=0)
        self._side_splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._side_splitter.addWidget(wrap_layout(self.side_layout))
        self._side_splitter.setStretchFactor(0, 1)

    def _create_editor(self) -> QSplitter:
        self.plots = QTabWidget()
        self.plots.setDocumentMode(True)
        self.plots.tabBar().setAccessibleName("Plots")
        self.plots.tabBar().setExpanding(False)
        self.tool_bar = create_column(margin=4, spacing=2)
        self.tool_bar.setAlignment(Qt.AlignmentFlag.AlignTop)
        tool_area = _create_scroll_area(wrap_layout(self.tool_bar, "tools"))
        tool_area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        tool_area.setFixedWidth(_TOOL_BAR_WIDTH)
        center_splitter = QSplitter(Qt.Orientation.Vertical)
        center_splitter.addWidget(wrap_layout(self._view_layout))
        center_splitter.addWidget(self.plots)
        center_splitter.setCollapsible(0, False)
        center_splitter.setStretchFactor(0, 1)
        center_splitter.setSizes([600, _PLOT_HEIGHT])

        editor = QSplitter()
        self.sidebar_layout = create_column(spacing=0)
        self.sidebar = wrap_layout(self.sidebar_layout, "sidebar")
        self.sidebar.setFixedWidth(_SIDEBAR_WIDTH)
        self._image_area_layout = create_column(spacing=0)
        self._image_area_layout.addLayout(
            create_row(self.sidebar, tool_area, center_splitter, spacing=0), 1
        )
        editor.addWidget(wrap_layout(self._image_area_layout))
        editor.addWidget(self._side_splitter)
        editor.setChildrenCollapsible(False)
        editor.setStretchFactor(0, 1)
        editor.setSizes([1000, _PANEL_WIDTH])
        return editor

    def _build_pages(self, editor: QSplitter, banner: Banner) -> None:
        self.pages = QStackedWidget()
        """Page 0 is the editor; the last page is displayed when no image is open."""
        self.pages.addWidget(editor)
        self.header_layout = create_column(banner, spacing=0)
        self.footer_layout = create_column(spacing=0)
        self._footer = wrap_layout(self.footer_layout)
        self._root_layout = create_column(self.header_layout, self.pages, self._footer, spacing=0)
        self._root_layout.setStretch(1, 1)
        self.setLayout(self._root_layout)

    def _show_page(self) -> None:
        has_picture = self._workspace.image.has_picture()
        self.pages.setCurrentIndex(0 if has_picture else self.pages.count() - 1)
        # In the editor, the footer leaves the side panel its full height.
        layout = self._image_area_layout if has_picture else self._root_layout
        if layout.indexOf(self._footer) < 0:
            layout.addWidget(self._footer)

    def _show_view(self, index: int) -> None:
        current_view = self._views[index]
        self._view_pages.setCurrentWidget(current_view.page)
        self._caption.setText(current_view.caption)
        self._caption.setToolTip(format_tooltip(current_view.caption))
        for view in self._views:
            if view.options is not None:
                view.options.setVisible(view.options is current_view.options)
        self._workspace.view.name.set_value(current_view.name)

    def _show_panel(self, index: int) -> None:
        self._panels.setCurrentIndex(index)
        self._workspace.view.panel.set_value(self._panel_names[index])
