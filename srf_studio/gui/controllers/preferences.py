"""The Preferences dialog, the theme and the window geometry."""

from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QLayout

from srf_studio.core.threads import get_core_count
from srf_studio.gui.panels.widgets import (
    create_button,
    create_checkbox,
    create_column,
    create_label,
    create_options_combo_box,
    create_row,
)
from srf_studio.gui.settings_store import read_setting, write_setting
from srf_studio.gui.theme import THEMES, apply_theme, get_selected_theme
from srf_studio.gui.window import MainWindow


def _describe_execution_provider() -> str:
    from srf_studio.fields.provider import get_execution_provider
    from srf_studio.fields.runtime import CPU_PROVIDER

    provider = get_execution_provider()
    device = f"CPU, {get_core_count()} threads" if provider == CPU_PROVIDER else "GPU"
    return f"{device} ({provider})"


class PreferencesController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._runner = window, window.jobs.create_runner()
        window.add_menu("View", "&Theme")
        self._theme_actions = QActionGroup(self)
        for theme in THEMES:
            action = window.add_action(
                "Theme",
                f"&{theme.title()}",
                partial(self._select_theme, theme),
                name=f"{theme}_theme",
            )
            action.setCheckable(True)
            action.setChecked(theme == get_selected_theme())
            self._theme_actions.addAction(action)
        window.get_menu("Edit").addSeparator()
        window.add_action(
            "Edit", "Pre&ferences…", self._show_dialog, name="preferences", shortcut="Ctrl+,"
        ).setMenuRole(QAction.MenuRole.PreferencesRole)
        window.get_menu("File").addSeparator()
        quit_action = window.add_action(
            "File",
            "&Quit",
            window.close,
            name="quit",
            shortcut=["Ctrl+Q", QKeySequence.StandardKey.Quit],
        )
        quit_action.setMenuRole(QAction.MenuRole.QuitRole)
        window.closing.connect(lambda: write_setting("geometry", window.saveGeometry()))

    def _select_theme(self, theme: str) -> None:
        write_setting("theme", theme)
        apply_theme()

    def _show_dialog(self) -> None:
        dialog = QDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Preferences")
        themes = dict.fromkeys(theme.title() for theme in THEMES)
        theme_box = create_options_combo_box("theme", "The colors of the window.", themes)
        theme_box.setCurrentIndex(THEMES.index(get_selected_theme()))
        theme_box.activated.connect(lambda index: self._theme_actions.actions()[index].trigger())
        preview_box = create_checkbox(
            "Preview the denoising",
            "In the Restore layout, for a photo that has no steps yet.",
            name="preview_on_open",
            checked=read_setting("preview_on_open", True),
        )
        preview_box.toggled.connect(partial(write_setting, "preview_on_open"))
        provider_label = create_label("Checking…", "execution_provider")
        form = QFormLayout(horizontalSpacing=16, verticalSpacing=12)
        form.addRow("Theme", theme_box)
        form.addRow("On opening", preview_box)
        form.addRow("Networks run on", provider_label)
        buttons = create_row(None, create_button("Close", dialog.accept, primary=True))
        layout = create_column(form, buttons, margin=16, spacing=16)
        layout.addStrut(400)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        dialog.setLayout(layout)
        self._runner.start_job(_describe_execution_provider, on_done=provider_label.setText)
        dialog.finished.connect(self._runner.cancel_job)
        dialog.open()
