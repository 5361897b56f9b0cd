import threading
from functools import partial

from srf_studio.core.threads import imap_parallel, map_parallel, register_cancel_callback


def test_prefetched_tasks_survive_normal_exit_of_outer_pool(monkeypatch):
    monkeypatch.setattr("srf_studio.core.threads.get_core_count", lambda: 2)
    started, released, cancelled_indices = threading.Event(), threading.Event(), []

    def run_task(index):
        with register_cancel_callback(partial(cancelled_indices.append, index)):
            if index:
                started.set()
                released.wait(60)

    def consume_first_result(iterator):
        next(iterator)
        started.wait(60)

    iterators = [imap_parallel(run_task, range(2)) for _ in range(2)]
    map_parallel(consume_first_result, iterators)
    released.set()
    assert [len(list(iterator)) for iterator in iterators] == [1, 1]
    assert not cancelled_indices
