"""Light and dark themes, applied through the application palette."""

import qtawesome
from PySide6.QtCore import QDir
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from srf_studio.gui.settings_store import read_setting
from srf_studio.resources import get_resource_path

THEMES = ("dark", "light")

_Role = QPalette.ColorRole
# Palette roles mapped to their (dark, light) colors.
_PALETTE_COLORS = {
    (_Role.Window,): ("#2a2c30", "#f3f4f6"),
    (_Role.Base, _Role.ToolTipBase): ("#202226", "#ffffff"),
    (_Role.AlternateBase,): ("#26282c", "#f6f7f9"),
    (_Role.Button,): ("#3a3d43", "#ffffff"),
    (_Role.Light, _Role.Midlight): ("#474b52", "#e2e5ea"),
    (_Role.Mid,): ("#41444b", "#cfd3da"),
    (_Role.Dark, _Role.Shadow): ("#181818", "#d4d4d4"),
    (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText): ("#e4e6ea", "#1d2025"),
    (_Role.PlaceholderText, _Role.LinkVisited): ("#a0a5ae", "#5f6672"),
    (_Role.Highlight, _Role.Accent): ("#2f74e0", "#2266d4"),
    (_Role.HighlightedText, _Role.BrightText): ("#ffffff", "#ffffff"),
    (_Role.Link,): ("#7db1ff", "#1a58bd"),
}
_DISABLED_TEXT_COLORS = ("#71767e", "#a2a7b0")

# Mutated in place on a theme change; icons read them on every paint.
_ICON_COLOR = QColor()
_DISABLED_ICON_COLOR = QColor()


def create_icon(name: str, color: str | None = None) -> QIcon:
    """Return the Material Design icon `name`, in `color` or else the theme's text color."""
    themed_icon: QIcon = qtawesome.icon(
        f"mdi6.{name}", color=color or _ICON_COLOR, color_disabled=_DISABLED_ICON_COLOR
    )
    return themed_icon


def get_selected_theme() -> str:
    """Return the stored theme name. The default is "dark", the usual surround for photos."""
    return "light" if read_setting("theme", "dark") == "light" else "dark"


def apply_theme() -> None:
    application, index = QApplication.instance(), THEMES.index(get_selected_theme())
    assert isinstance(application, QApplication)
    palette = QPalette()
    for roles, colors in _PALETTE_COLORS.items():
        for role in roles:
            palette.setColor(role, QColor(colors[index]))
    for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(_DISABLED_TEXT_COLORS[index]))
    _ICON_COLOR.setRgba(palette.color(_Role.Text).rgba())
    _DISABLED_ICON_COLOR.setRgba(QColor(_DISABLED_TEXT_COLORS[index]).rgba())
    application.setPalette(palette)
    QDir.setSearchPaths("icons", [str(get_resource_path("icons"))])
    application.setStyleSheet(get_resource_path("icons", "window.qss").read_text())
