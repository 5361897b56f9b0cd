"""Timer-driven garbage collection in the GUI thread, with short pauses.

Python collects in whichever thread allocates, but a QObject must be destroyed in its own thread.
"""

import gc
import sys

from PySide6.QtCore import QCoreApplication, QTimer

_INTERVAL_MS = 100
_MAX_UNFROZEN_BLOCKS = 100_000  # About 20,000 objects, or 5 ms of a collection.


def collect_in_gui_thread(application: QCoreApplication) -> None:
    """Replace automatic garbage collection with a timer, for the lifetime of `application`.

    It is never re-enabled: a closed window leaves garbage, and its cancelled jobs may still run.
    """
    # Count blocks, not objects: `gc.get_objects` corrupts tuples that another thread is building.
    frozen_blocks = sys.getallocatedblocks()

    def collect_garbage() -> None:
        nonlocal frozen_blocks
        if gc.get_count()[0] > gc.get_threshold()[0]:
            gc.collect()
            # Only imports and Numba's compiler retain this many blocks, and those stay in use.
            if (blocks := sys.getallocatedblocks()) > frozen_blocks + _MAX_UNFROZEN_BLOCKS:
                gc.freeze()
                frozen_blocks = blocks

    gc.disable()
    gc.freeze()
    timer = QTimer(application, interval=_INTERVAL_MS)
    timer.timeout.connect(collect_garbage)
    timer.start()
