"""The one way that work is spread over cores.

Threads live for one call, so a forked process inherits no pool. The work must release the GIL,
as NumPy and ``nogil`` kernels do.
"""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADED_WIDTH = 500


class _Shared:
    """What belongs to the whole process."""

    limiting_blas = threading.Lock()
    inside = threading.local()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_Shared, "limiting_blas", threading.Lock()))


def thread_count() -> int:
    """The cores that this process may use, or fewer if ``OMP_NUM_THREADS`` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked) if asked.isdecimal() else 16))


def split(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into runs of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with our threads, and from spinning after small products.

    The limit holds for the whole process, and only the thread that set it can lift it. So one
    thread at a time sets it, and those that come meanwhile leave it alone.
    """
    lock = _Shared.limiting_blas
    if not lock.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        lock.release()


def suited_blas(height: int, width: int) -> AbstractContextManager[None]:
    """On a narrow matrix BLAS's threads spend longer waiting for each other than working."""
    middling = height * width > 1024 and min(height, width) < THREADED_WIDTH
    return single_threaded_blas() if middling else nullcontext()


def brief_lapack(size: int) -> AbstractContextManager[None]:
    """For a quick SciPy call on a square. NumPy has its own BLAS, whose threads still spin."""
    return single_threaded_blas() if 64 < size < 2000 else nullcontext()


def stop_if_failed() -> None:
    """Call between the steps of a long item, so that Ctrl-C need not wait for its end."""
    if getattr(_Shared.inside, "failures", None):
        raise InterruptedError


def ahead(items: Iterator[T]) -> Generator[T]:
    """The items, each made on another thread while the one before is in use. Close it after use."""
    count = 0
    for count, item in enumerate(islice(items, 2), 1):  # noqa: B007
        yield item
    if count < 2:  # Too little work to pay for a thread.
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: list(islice(items, 1)))
        while made := coming.result():
            coming = thread.submit(lambda: list(islice(items, 1)))
            yield made.pop()


def map_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``[work(item) for item in items]`` on every core.

    The caller takes a share, so Ctrl-C or an error stops the rest after their current items.
    A call from within ``work`` runs on its own thread alone.
    """
    if len(items) < 2 or hasattr(_Shared.inside, "failures") or thread_count() < 2:
        return [work(item) for item in items]
    results: dict[int, R] = {}
    failures: list[BaseException] = []
    waiting = iter(range(len(items)))

    def take_items() -> None:
        _Shared.inside.failures = failures
        try:
            for at in waiting:
                stop_if_failed()
                results[at] = work(items[at])
        except BaseException as failure:
            failures.append(failure)
        finally:
            del _Shared.inside.failures

    others = [
        threading.Thread(target=take_items) for _ in range(min(thread_count(), len(items)) - 1)
    ]
    with single_threaded_blas():
        try:
            for thread in others:
                thread.start()
            take_items()
            for thread in others:
                thread.join()
        except BaseException as failure:  # Ctrl-C while waiting for the others.
            failures.append(failure)
    if failures:
        raise failures[0]
    return [results[at] for at in range(len(items))]
