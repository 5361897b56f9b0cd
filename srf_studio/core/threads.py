"""Thread-parallel map functions and iterators that support prompt cancellation."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

POLL_INTERVAL_SECONDS = 0.06
_REUSED_BLOCK_BYTES = 30 * 2**20  # glibc adapts to blocks of up to 32 MiB.
_enclosing_pools: ContextVar[tuple["_CancellablePool", ...]] = ContextVar(
    "enclosing_pools", default=()
)


def get_core_count() -> int:
    """Return the number of CPU cores available to this process."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def imap_parallel(
    task_function: Callable[[ItemT], ResultT], items: Iterable[ItemT]
) -> Generator[ResultT, None, None]:
    """Lazily map `task_function` over `items` in worker threads, preserving order.

    At most two items per core are prefetched, so processing pauses when iteration pauses.
    """
    with closing(imap_cancellable(lambda item: iter([[task_function(item)]]), items)) as results:
        for wrapped_result in results:
            yield from wrapped_result or ()


def map_parallel(
    task_function: Callable[[ItemT], ResultT], items: Sequence[ItemT]
) -> list[ResultT]:
    """Map `task_function` over `items` in worker threads, submitting all items at once.

    Use it for short tasks, where `imap_parallel` would leave workers waiting for the caller.
    """
    if len(items) < 2:
        return list(map(task_function, items))
    with _CancellablePool(get_core_count()) as pool:
        return list(pool.map(task_function, items))


def imap_cancellable(
    task_function: Callable[[ItemT], Iterator[ResultT]],
    items: Iterable[ItemT],
    max_worker_count: int | None = None,
) -> Generator[ResultT | None, None, None]:
    """Like `imap_parallel`, for a generator `task_function` whose last value is its result.

    Yield None after every `POLL_INTERVAL_SECONDS` without a result, so the caller can cancel.
    A cancelled task stops at its next yield.
    """

    def run_task(item: ItemT) -> ResultT | None:
        last_value = None
        for last_value in task_function(item):  # noqa: B007
            if pool.is_cancelled:
                break
        return last_value

    worker_count = min(get_core_count(), max_worker_count or get_core_count())
    remaining_items = iter(items)
    pending: deque[Future[ResultT | None]] = deque()
    with _CancellablePool(worker_count) as pool:
        while True:
            next_items = islice(remaining_items, 2 * worker_count - len(pending))
            pending.extend(pool.submit(run_task, item) for item in next_items)
            if not pending:
                return
            yield (
                pending.popleft().result()
                if wait([pending[0]], POLL_INTERVAL_SECONDS).done
                else None
            )


def poll_iterator(iterator: Iterator[ResultT]) -> Generator[ResultT | None, None, None]:
    """Advance `iterator` in a worker thread, without prefetching.

    Yield each item, or None after every `POLL_INTERVAL_SECONDS` without one, so the caller can
    cancel.
    """
    with _CancellablePool(1) as pool:
        while True:
            future = pool.submit(list, islice(iterator, 1))
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                yield None
            if not future.result():
                return
            yield future.result()[0]


def exhaust_generator(
    generator: Generator[ItemT, None, ResultT], on_item: Callable[[ItemT], object] = lambda _: None
) -> ResultT:
    """Pass the items of `generator` to `on_item`, and return its return value."""
    while True:
        try:
            on_item(next(generator))
        except StopIteration as stop:
            result: ResultT = stop.value
            return result


@contextmanager
def register_cancel_callback(cancel_callback: Callable[[], None]) -> Iterator[None]:
    """Call `cancel_callback` if an enclosing pool is cancelled while the block runs.

    Use it to interrupt a long-running library call.
    """
    enclosing_pools = _enclosing_pools.get()
    for pool in enclosing_pools:
        pool.cancel_callbacks.add(cancel_callback)
        if pool.is_cancelled:
            cancel_callback()
    try:
        yield
    finally:
        for pool in enclosing_pools:
            pool.cancel_callbacks.discard(cancel_callback)


@cache
def _enable_memory_reuse() -> None:
    """Keep a tile's temporary arrays from causing page faults each time they are allocated.

    glibc returns freed memory to the system above thresholds that follow the largest block freed
    so far. The pages of this block are never touched.
    """
    bytes(_REUSED_BLOCK_BYTES)


class _CancellablePool(ThreadPoolExecutor):
    """A thread pool that cancels its tasks, without waiting, when exited by an exception."""

    def __init__(self, worker_count: int) -> None:
        _enable_memory_reuse()
        self.is_cancelled = False
        self.cancel_callbacks: set[Callable[[], None]] = set()
        pool_chain = (*_enclosing_pools.get(), self)
        super().__init__(worker_count, initializer=_enclosing_pools.set, initargs=(pool_chain,))

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self.is_cancelled = exception_type is not None
        self.shutdown(wait=not self.is_cancelled, cancel_futures=True)
        # After a normal exit, tasks prefetched by a nested iterator must keep running.
        for cancel_callback in self.cancel_callbacks.copy() if self.is_cancelled else ():
            cancel_callback()
