"""Reads many logs on several cores.

The workers are plain child processes on pipes. Unlike `multiprocessing`, they need no `__main__` guard in the
caller's script, and they end when their parent is killed.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Protocol, TypeVar

from outlay.core.errors import OutlayError
from outlay.logs.agents import LogFile
from outlay.logs.reading import Bookmark, Piece, read_log

Job = tuple[LogFile, Bookmark]
Batch = list[tuple[int, bytes]]
"""Pickled pieces, each with its job's number. An empty batch says that a worker has ended."""

_BYTES_WORTH_A_WORKER = 40 << 20
_MAX_WORKERS = 8  # more would only wait for the one process that writes
_BATCH_BYTES = 32 << 10  # handing over each file by itself would keep the processes switching
_QUEUED_BATCHES = 256


class Part(Protocol):
    """What was made of one stretch of a log."""

    @property
    def last(self) -> bool: ...


Result = TypeVar("Result", bound=Part)


def read_all(jobs: Sequence[Job], parallel: bool = True) -> Iterator[Piece]:
    """Every job's pieces. Those of one file come in order."""
    return read_all_with(read_log, jobs, parallel)


def read_all_with(
    read: Callable[[LogFile, Bookmark], Iterator[Result]], jobs: Sequence[Job], parallel: bool = True
) -> Iterator[Result]:
    """What `read` yields for every job. It must be a module's own function, so that a worker can import it."""
    _keep_freed_memory()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    readers = min(cores, _MAX_WORKERS + 1, len(jobs), sum(map(unread_bytes, jobs)) // _BYTES_WORTH_A_WORKER)
    if readers < 2 or not parallel or not sys.executable:
        for job in jobs:
            yield from read(*job)
    else:
        yield from _read_with_workers(read, jobs, readers - 1)


def _keep_freed_memory() -> None:
    """Stop glibc from giving back each block's memory and asking for it again, which is a tenth of a scan.

    It keeps up to twice the largest allocation that has been freed: see M_MMAP_THRESHOLD in mallopt(3). These pages
    are never touched, so they cost next to nothing.
    """
    bytes(4 << 20)


def unread_bytes(job: Job) -> int:
    file, bookmark = job
    return file.size - bookmark.offset if bookmark.offset <= file.size else file.size


def _read_with_workers(
    read: Callable[[LogFile, Bookmark], Iterator[Result]], jobs: Sequence[Job], count: int
) -> Iterator[Result]:
    """The workers begin with the largest logs. Whenever they have nothing ready, this process takes the smallest left.

    The workers are not told. They may reach a log that it has taken, and what they make of that is dropped. If one
    is stopped, this process also reads the logs that it had not begun.
    """
    import pickle
    from queue import SimpleQueue
    from subprocess import PIPE, Popen
    from threading import Semaphore, Thread

    jobs = sorted(jobs, key=unread_bytes, reverse=True)
    waiting, begun = dict(enumerate(jobs)), set[int]()
    inbox: SimpleQueue[tuple[int, Batch]] = SimpleQueue()
    room = Semaphore(_QUEUED_BATCHES)

    def receive(worker: Popen[bytes], index: int) -> None:
        assert worker.stdin and worker.stdout
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError), worker.stdout:
                with worker.stdin:
                    pickle.dump((read, [*enumerate(jobs)][index::count]), worker.stdin)
                while room.acquire():
                    inbox.put((index, pickle.load(worker.stdout)))
        finally:
            room.release()
            inbox.put((index, []))

    argv = [sys.executable, "-S", "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [_package_folder(), *sys.path]))}
    with ExitStack() as stack:
        stack.callback(room.release, _QUEUED_BATCHES + count)  # so that each thread reads on to its pipe's end
        for index in range(count):
            worker = Popen(argv, _BATCH_BYTES, stdin=PIPE, stdout=PIPE, env=environment)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            Thread(target=receive, args=(worker, index), daemon=True).start()
        while waiting or begun:
            if waiting and inbox.empty():
                yield from read(*waiting.popitem()[1])
                continue
            index, batch = inbox.get()
            if not batch and (lost := [number for number in begun if number % count == index]):
                raise OutlayError("the process reading this log was stopped", "run again", jobs[lost[0]][0].path)
            room.release()
            for number, pickled in batch:
                if waiting.pop(number, None) or number in begun:
                    piece: Result = pickle.loads(pickled)
                    (begun.discard if piece.last else begun.add)(number)
                    yield piece


def _package_folder() -> str:
    return os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def _serve() -> None:
    import pickle
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.disable()  # reading makes no cycles
    _keep_freed_memory()
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # the parent is gone
        for batch in _batches(*pickle.load(sys.stdin.buffer)):
            sys.stdout.buffer.write(pickle.dumps(batch))
            sys.stdout.buffer.flush()
    os._exit(0)


def _batches(read: Callable[[LogFile, Bookmark], Iterator[Part]], jobs: Sequence[tuple[int, Job]]) -> Iterator[Batch]:
    import pickle

    batch, size = Batch(), 0
    for number, job in jobs:
        for piece in read(*job):
            batch.append((number, pickled := pickle.dumps(piece)))
            if (size := size + len(pickled)) >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


if __name__ == "__main__":
    _serve()
