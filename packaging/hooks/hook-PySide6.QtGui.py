"""PyInstaller's QtGui hook without the GTK, networking and embedded-display plugins."""

import re
from pathlib import Path

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

_UNUSED_PLUGIN_PATTERN = re.compile(
    r"/(egldeviceintegrations|generic)/|q(gtk3|eglfs|linuxfb|minimal|vkkhr|vnc)"
)

hiddenimports, all_binaries, datas = add_qt6_dependencies(__file__)
binaries = [
    entry for entry in all_binaries if not _UNUSED_PLUGIN_PATTERN.search(Path(entry[0]).as_posix())
]
