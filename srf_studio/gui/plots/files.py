"""Atomic file output for Qt buffers and images."""

import os

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageWriter

from srf_studio.files.atomic import write_atomically


def write_buffer(buffer: QBuffer, path: str | os.PathLike[str]) -> None:
    with write_atomically(path) as temporary:
        temporary.write_bytes(buffer.data().data())


def write_png(image: QImage, path: str | os.PathLike[str]) -> None:
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    write_buffer(buffer, path)
