"""The Numba compilation settings shared by all kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# All fast-math flags except "nnan" and "ninf", because inputs may be non-finite.
_FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compile_kernel(function: FunctionT) -> FunctionT:
    """Compile `function` as a serial kernel that releases the GIL.

    `parallel=True` is not used: it aborts the process when two threads call a kernel concurrently.
    """
    # Without inlining, a nested kernel rounds differently when new than when loaded from the cache.
    kernel = numba.njit(
        nogil=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy", forceinline=True
    )(function)
    # Numba raises if neither the installation nor the user's cache directory is writable.
    with suppress(RuntimeError):
        cast(Any, kernel).enable_caching()
    return cast(FunctionT, kernel)
