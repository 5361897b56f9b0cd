"""The main window: the registration of menus, actions and tools, and the guards on closing."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QKeySequence
from PySide6.QtWidgets import (
    QMainWindow,
    QMenu,
    QWidget,
)

from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.tool import Tool
from srf_studio.gui.dialogs import create_question_box
from srf_studio.gui.errors import get_error_message
from srf_studio.gui.jobs import JobRunner
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.banner import Banner
from srf_studio.gui.panels.widgets import (
    create_icon_button,
)
from srf_studio.gui.state.view import EDIT_PANEL, INSPECT_LAYOUT, INSPECT_PANEL, RESTORE_VIEWS
from srf_studio.gui.tab_order import move_focus
from srf_studio.gui.theme import create_icon as themed_icon
from srf_studio.gui.window_areas import WindowAreas
from srf_studio.gui.workspace import Workspace

Shortcut = str | QKeySequence.StandardKey


class MainWindow(QMainWindow):
    closing = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.workspace = Workspace(self)
        self.jobs = self.workspace.jobs
        self.file_runner = self.jobs.create_runner()
        """Reads the files that the forms' parameters name."""
        self.canvas = Canvas()
        self.banner = Banner()
        self.pixel_readouts: list[Callable[[int, int], str]] = []
        """Callbacks that return status bar text for the pixel (x, y)."""
        self.close_guards: list[Callable[[], bool]] = []
        """Callbacks that veto closing the window by returning False."""
        self._tools = QActionGroup(self)
        self._enabled_predicates: dict[QAction, Callable[[], bool]] = {}
        self._menus = {
            title.replace("&", ""): self.menuBar().addMenu(title)
            for title in ("&File", "&Edit", "&View", "&Restore", "&Model", "&Help")
        }
        self.areas = WindowAreas(self.workspace, self.canvas, self.banner)
        self.setCentralWidget(self.areas)
        self.jobs.failed.connect(self.report_error)
        for signal in (
            self.jobs.main_runner.state_changed,
            self.workspace.image.history_changed,
            self.workspace.noise.changed,
            self.workspace.parameters.changed,
            self.workspace.image.reference_changed,
            self.workspace.runs.ended,
            self.workspace.view.name.changed,
            self.workspace.steps.selection_changed,
        ):
            signal.connect(self.update_actions)
        # An edit makes the message obsolete.
        self.workspace.image.history_changed.connect(self.banner.hide)

    def get_menu(self, title: str) -> QMenu:
        """Return the top-level menu, or the submenu created by `add_menu`, named `title`."""
        return self._menus[title]

    def add_menu(self, parent: str, title: str) -> QMenu:
        menu = self._menus[title.replace("&", "")] = self.get_menu(parent).addMenu(title)
        return menu

    def add_action(
        self,
        menu: str | None,
        text: str,
        slot: Callable[[], object],
        *,
        name: str = "",
        shortcut: Shortcut | list[Shortcut] | None = None,
        icon: str = "",
        tooltip: str = "",
        checked: bool | None = None,
        enabled: Callable[[], bool] | None = None,
    ) -> QAction:
        """Create an action that calls `slot`, in `menu` or, if that is None, on the window.

        A boolean `checked` makes it checkable. `enabled` is re-evaluated on every state change.
        """
        action = QAction(text, self)
        action.setObjectName(name)
        if icon:
            action.setIcon(themed_icon(icon))
            action.setIconVisibleInMenu(False)
        for key in shortcut if isinstance(shortcut, list) else [shortcut] if shortcut else []:
            keys = [QKeySequence(key)] if isinstance(key, str) else QKeySequence.keyBindings(key)
            action.setShortcuts(
                [*action.shortcuts(), *(k for k in keys if k not in action.shortcuts())]
            )
        keys_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip((tooltip or action.iconText()) + (f" ({keys_text})" if keys_text else ""))
        if checked is None:
            action.triggered.connect(lambda: slot())
        else:
            action.setCheckable(True)
            action.setChecked(checked)
            action.toggled.connect(lambda: slot())
        if enabled is not None:
            self._enabled_predicates[action] = enabled
            action.setEnabled(enabled())
        (self if menu is None else self.get_menu(menu)).addAction(action)
        return action

    def restrict_action(self, action: QAction, condition: Callable[[], bool]) -> None:
        """Make `condition` a further requirement for `action` to be enabled."""
        predicate = self._enabled_predicates[action]
        self._enabled_predicates[action] = lambda: predicate() and condition()

    def update_actions(self) -> None:
        focused = self.focusWidget()
        for action, predicate in self._enabled_predicates.items():
            action.setEnabled(predicate())
        if focused is not None and not focused.isEnabled():
            # Qt moved the focus to the next control, which may be one that consumes all keys.
            self.canvas.setFocus()

    def add_tool(
        self, tool: Tool | None, text: str, *, name: str, icon: str, shortcut: str, tooltip: str
    ) -> QAction:
        """Add a tool bar button for `tool`. The returned action is checked while it is active.

        A tool without `icon` gets only its menu item.
        """

        def on_toggled() -> None:
            if action.isChecked():
                self.canvas.set_tool(tool)

        def on_triggered() -> None:
            if tool is not None and not self.areas.shows_canvas:
                self.areas.view_tabs.setCurrentIndex(0)
            self.canvas.setFocus()

        action = self.add_action(
            "Tools",
            text,
            on_toggled,
            name=name,
            icon=icon,
            shortcut=shortcut,
            tooltip=f"{text}: {tooltip}",
            checked=not self._tools.actions(),
            enabled=self.workspace.image.has_picture,
        )
        action.triggered.connect(on_triggered)
        self._tools.addAction(action)
        if icon:
            self.areas.tool_bar.addWidget(create_icon_button(action, 20))
        return action

    def select_pan_tool(self) -> None:
        """Activate the first tool, Pan."""
        self._tools.actions()[0].setChecked(True)

    def add_view(
        self, name: str, caption: str, widget: QWidget | None = None, options: QWidget | None = None
    ) -> None:
        """Add a view tab that displays `widget` (default: the canvas), `caption` and `options`."""
        self.areas.add_view(name, caption, widget, options)
        self.add_action(
            "Views",
            name,
            lambda: self.show_view(name),
            shortcut=f"Alt+{self.areas.view_tabs.count()}",
            enabled=self.workspace.image.has_picture,
        )

    def show_view(self, name: str) -> None:
        if name not in RESTORE_VIEWS:
            self.workspace.view.layout.set_value(INSPECT_LAYOUT)
        self.areas.select_view(name)

    def add_panel(self, title: str, widget: QWidget) -> None:
        """Add `widget` as a scrollable tab of the side panel."""
        self.areas.add_panel(title, widget)
        self.add_action(
            "Panels",
            f"{title} Panel",
            lambda: self.show_panel(title),
            shortcut=f"F{self.areas.panel_tabs.count() + 1}",
            enabled=self.workspace.image.has_picture,
        )

    def show_panel(self, title: str) -> None:
        if title == INSPECT_PANEL:
            self.workspace.view.layout.set_value(INSPECT_LAYOUT)
        self.areas.select_panel(title)

    def choose_operation(self, operation: str) -> None:
        """Display the form of `operation`, and activate its tool."""
        self.show_panel(EDIT_PANEL)
        self.workspace.steps.choose_operation(operation)

    def show_status(self, text: str) -> None:
        """Display `text` in the status bar for 6 seconds."""
        self.statusBar().showMessage(text, 6000)

    def report_error(self, error: Exception | str) -> None:
        """Display a message or an input error in the banner; report others as unexpected."""
        if message := error if isinstance(error, str) else get_error_message(error):
            self.banner.show_message(message)

    def add_close_confirmation(self, runner: JobRunner, text: str, detail: str) -> None:
        """Require confirmation to close the window while `runner` is busy, and cancel its job."""

        def cancel_and_close() -> None:
            runner.cancel_job()
            self.close()

        def can_close() -> bool:
            if runner.busy:
                create_question_box(self, text, detail, {"Stop and Quit": cancel_and_close}).open()
            return not runner.busy

        self.close_guards.insert(0, can_close)

    @called_by_qt
    def focusNextPrevChild(self, next: bool) -> bool:
        move_focus(self, forward=next)
        return True

    @called_by_qt
    def closeEvent(self, event: QCloseEvent) -> None:
        if all(can_close() for can_close in self.close_guards):
            self.hide()  # Joining the worker threads may block.
            self.jobs.shut_down()
            self.closing.emit()
        else:
            event.ignore()
