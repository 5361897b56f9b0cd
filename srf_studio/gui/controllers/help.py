"""The Help menu."""

from html import escape

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMenu, QTextBrowser

from srf_studio import __version__
from srf_studio.gui.panels.welcome import SAMPLES
from srf_studio.gui.panels.widgets import create_column, resize_within_screen
from srf_studio.gui.window import MainWindow

_GESTURES = {
    "Show the original": "hold \\",
    "Zoom about the cursor": "wheel or pinch",
    "Pan with any tool": "Space or the middle button with a drag; arrow keys",
    "Straight stroke": "Shift with a click",
    "Subtract from the mask": "Alt with any mask tool",
    "Use a tool without a mouse": (
        "arrows move it, faster with Ctrl; Enter puts it down and lifts it"
    ),
}
_REFERENCES_HTML = """
<h3>The papers</h3>
<p>Stefan Roth and Michael J. Black, <i>Steerable Random Fields</i>, ICCV 2007.</p>
<p>Dong Gong, Yanning Zhang, Qingsen Yan and Haisen Li, <i>Learning scene-aware image priors with
high-order Markov random fields</i>, Applied Informatics, 2017.</p>
"""


def _collect_shortcuts(actions: list[QAction]) -> dict[str, str]:
    """Map action names to shortcut text for `actions` and, recursively, their submenus."""
    shortcuts: dict[str, str] = {}
    for action in actions:
        if isinstance(menu := action.menu(), QMenu):
            shortcuts |= _collect_shortcuts(menu.actions())
        elif not action.shortcut().isEmpty():
            name = action.iconText().rstrip("…").replace("1:1", "100%")
            shortcuts[name] = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    return shortcuts


class HelpController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        window.add_action(
            "Help",
            "&Keyboard Shortcuts",
            self._show_shortcuts,
            name="shortcuts",
            shortcut=QKeySequence.StandardKey.HelpContents,
        )
        about_action = window.add_action(
            "Help", "&About and the Papers", self._show_about, name="about"
        )
        about_action.setMenuRole(QAction.MenuRole.AboutRole)

    def _show_shortcuts(self) -> None:
        window = self._window
        groups = {
            "Mouse and held keys": _GESTURES,
            "Anywhere": _collect_shortcuts(window.actions()),
        }
        groups |= {
            menu.iconText(): _collect_shortcuts([menu]) for menu in window.menuBar().actions()
        }
        rows = "".join(
            f"<tr><td colspan=2><h3>{title}</h3></td></tr>"
            + "".join(
                f"<tr><td width=45%>{escape(description)}</td>"
                f"<td><b>{escape(shortcut)}</b></td></tr>"
                for description, shortcut in shortcuts.items()
            )
            + "<tr><td></td></tr>"
            for title, shortcuts in groups.items()
            if shortcuts
        )
        self._show_html_dialog(
            "Keyboard Shortcuts", f"<table cellpadding=3 width=100%>{rows}</table>"
        )

    def _show_about(self) -> None:
        credits = "; ".join(f"{sample.title.lower()} by {sample.credit}" for sample in SAMPLES)
        self._show_html_dialog(
            "About SRF Studio",
            f"<h2>SRF Studio {__version__}</h2>"
            "<p>Denoises and inpaints images with random-field models. Its code is under the MIT"
            " license; each model's card, in the Model menu, gives the terms of its data.</p>"
            f"{_REFERENCES_HTML}<h3>Credits</h3><p>The samples "
            f"are made from CC0 images: {credits}."
            " The icons are Material Design Icons. The window uses Qt, under the LGPL.</p>",
        )

    def _show_html_dialog(self, title: str, html: str) -> None:
        dialog = QDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle(title)
        text_browser = QTextBrowser()
        text_browser.document().setDocumentMargin(12)
        text_browser.setHtml(html)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(dialog.close)
        dialog.setLayout(create_column(text_browser, buttons, margin=10))
        resize_within_screen(dialog, 580, 520)
        dialog.show()
