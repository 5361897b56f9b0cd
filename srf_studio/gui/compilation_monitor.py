"""Detection of Numba compilation, which delays a method's first run. Import in a worker thread."""

import time

from numba.core import event

_KERNEL_GAP_SECONDS = 0.5


class _CompilationListener(event.Listener):
    """Tracks nested compile events. Kernels loaded from the cache emit none."""

    depth = 0
    idle_start_time = 0.0

    def on_start(self, event: event.Event) -> None:
        self.depth += 1

    def on_end(self, event: event.Event) -> None:
        self.depth -= 1
        self.idle_start_time = time.monotonic() + _KERNEL_GAP_SECONDS


_listener = _CompilationListener()
event.register("numba:compile", _listener)


def is_compiling() -> bool:
    return _listener.depth > 0 or time.monotonic() < _listener.idle_start_time
