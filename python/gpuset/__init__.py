"""Lease GPUs of a shared machine, in the same queue as the gpuset command.

    with gpuset.acquire(count=2) as gpus:
        train([f"cuda:{gpu.cuda_index}" for gpu in gpus])
"""
from __future__ import annotations

import itertools
import os
import sys
import threading
import time
import warnings
from ctypes import byref, c_char_p, c_void_p
from dataclasses import dataclass
from typing import Callable, Generator, Iterable, Iterator, Sequence, Union, overload

from ._native import WaitCallback, environ_lock, library, refresh_environ

__all__ = ["Busy", "DriverError", "Error", "Gpu", "Impossible", "InvalidRequest", "Lease",
           "NoContext", "acquire", "current", "list_gpus"]
__version__: str = library.gpuset_version().decode()

Devices = Union[int, str, Iterable[Union[int, str]]]


class Error(Exception):
    """Any failure. Its text gives the cause and the way out."""


class Busy(Error):
    """The GPUs are taken, and the wait is over."""


class NoContext(Error):
    """This process is on no GPU yet."""


class InvalidRequest(Error, ValueError):
    """An argument is malformed."""


class Impossible(Error):
    """Waiting would never help."""


class DriverError(Error):
    """The driver is missing, failed or hangs."""


@dataclass(frozen=True)
class Gpu:
    """A card or a MIG instance, as it was when asked. None is unknown."""
    index: int  # nvidia-smi's number of the card
    cuda_index: int | None  # CUDA's number in this process; None if it is hidden
    label: str  # "1", or "1:0" for a MIG instance
    uuid: str | None
    pci_bus_id: str | None
    name: str | None
    state: str
    memory_total: int | None  # bytes
    memory_free: int | None


def _check(status: int) -> None:
    kinds = {1: Busy, 2: NoContext, 3: InvalidRequest, 4: Impossible, 5: DriverError}
    if status:
        raise kinds.get(status, Error)(library.gpuset_error().decode(errors="replace"))


def _read_gpu(handle: c_void_p, at: int) -> Gpu:
    def number(field: str) -> int | None:
        value: int = getattr(library, f"gpuset_{field}")(handle, at)
        return None if value < 0 else value

    def text(field: str) -> str | None:
        value: bytes | None = getattr(library, f"gpuset_{field}")(handle, at)
        return None if value is None else value.decode(errors="backslashreplace")

    return Gpu(index=library.gpuset_index(handle, at), cuda_index=number("cuda_index"),
               label=text("label") or "", uuid=text("uuid"), pci_bus_id=text("pci_bus_id"),
               name=text("name"), state=text("state") or "",
               memory_total=number("memory_total"), memory_free=number("memory_free"))


def _read_gpus(handle: c_void_p) -> list[Gpu]:
    return [_read_gpu(handle, at) for at in range(library.gpuset_count(handle))]


def _look(call: Callable[..., int], *arguments: bytes | None) -> list[Gpu]:
    handle = c_void_p()
    try:
        _check(call(*arguments, byref(handle)))
        return _read_gpus(handle)
    finally:
        library.gpuset_release(handle)


def _encode(text: str) -> bytes:
    if "\0" in text:
        raise InvalidRequest(f"{text!r} holds a null character; remove it")
    return os.fsencode(text)


def _spell(devices: Devices | None) -> str | None:
    if devices is None:
        return None
    return str(devices) if isinstance(devices, (int, str)) else ",".join(map(str, devices))


def list_gpus(devices: Devices | None = None) -> list[Gpu]:
    """All GPUs, or those named: 1, "0-3", "cuda:0", a UUID, a PCI address, or a list of these."""
    names = _spell(devices)
    return _look(library.gpuset_list, None if names is None else _encode(names))


def current() -> list[Gpu]:
    """The GPUs on which this process has a context, this thread's first. Raises NoContext."""
    return _look(library.gpuset_current)


class Lease(Sequence[Gpu]):
    """GPUs that this process holds until release(), the end of a `with` block, or its own end.
    Dropping the object does not release them, since CUDA may still be using them."""

    def __init__(self, handle: c_void_p) -> None:
        self._read: list[Gpu] | None = None
        self._handle = handle
        self._lock = threading.RLock()  # it also keeps the handle from being copied or pickled

    @property
    def _gpus(self) -> list[Gpu]:
        """Not before they are needed: a number that was read keeps released cards in the mask."""
        with self._lock:
            if self._read is None:
                self._read = _read_gpus(self._handle)
            return self._read

    def environ(self) -> dict[str, str]:
        """The environment for a child process that is to see these GPUs and no others."""
        with self._lock:
            if not self._handle:
                raise InvalidRequest("this lease was released; acquire another")
            settings = (library.gpuset_variable(self._handle, at) for at in itertools.count())
            own = [os.fsdecode(text).partition("=") for text in itertools.takewhile(bool, settings)]
        with environ_lock:
            return {**os.environ, **{name: value for name, _, value in own}}

    def release(self) -> None:
        """Does nothing the second time, and leaves the lease alone in a forked child."""
        with self._lock:
            self._read = self._gpus
            handle, self._handle = self._handle, c_void_p()
        library.gpuset_release(handle)
        refresh_environ()

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    @overload
    def __getitem__(self, at: int) -> Gpu: ...

    @overload
    def __getitem__(self, at: slice) -> Sequence[Gpu]: ...

    def __getitem__(self, at: int | slice) -> Gpu | Sequence[Gpu]:
        return self._gpus[at]

    def __iter__(self) -> Iterator[Gpu]:
        return iter(self._gpus)

    def __len__(self) -> int:
        return len(self._gpus)

    def __repr__(self) -> str:
        held = "Lease" if self._handle else "Released lease"
        return f"<{held} on GPU {','.join(gpu.label for gpu in self)}>"


def _warn_of_pool() -> None:
    """A worker's context outlives its lease, so the other workers can wait for ever."""
    multiprocessing = sys.modules.get("multiprocessing")
    if not multiprocessing or not multiprocessing.parent_process():
        return
    busy = ",".join(gpu.label for gpu in list_gpus() if gpu.state == "busy")
    if busy:
        warnings.warn(
            f"a worker is waiting while GPU {busy} is in use with no lease. If that is another "
            "worker, whose CUDA context stays after its release, this can wait for ever; give each "
            "task a new process, as with Pool(maxtasksperchild=1) and chunksize=1",
            RuntimeWarning, stacklevel=4)


def _watch(on_wait: Callable[[str], object] | None,
           raised: list[BaseException]) -> Generator[int, bytes, None]:
    """A generator resumes inside its `try`. A function would meet Ctrl-C before reaching one, and
    ctypes would drop the exception."""
    said = b""
    check_pool_at = time.monotonic() + 3
    try:
        while True:
            reason = yield 0
            if time.monotonic() > check_pool_at:
                check_pool_at += 600
                _warn_of_pool()
            if on_wait and reason != said:
                said = reason
                on_wait(reason.decode(errors="replace"))
    except GeneratorExit:
        raise
    except BaseException as exception:
        raised.append(exception)
    yield 1


def acquire(count: int | str | None = None, *, devices: Devices | None = None,
            exclude: Devices | None = None, model: str | None = None,
            min_cc: float | str | None = None, mem: str | None = None, share: bool = False,
            wait: float | str | None = None, ids: str | None = None, ignore_mask: bool = False,
            note: str | None = None, context: bool = False,
            on_wait: Callable[[str], object] | None = None) -> Lease:
    """Leases GPUs, by the options of `gpuset run`. Select each by its cuda_index.

    wait is seconds or a time such as "10m"; 0 gives up at once, and None or True waits its turn.
    context also makes a CUDA context on the one GPU. on_wait is told why the request waits.
    """
    if isinstance(wait, (int, float)):
        wait = None if wait is True or wait == float("inf") else f"{wait:f}"
    values = {"count": count, "devices": _spell(devices), "exclude": _spell(exclude),
              "model": model, "min-cc": min_cc, "mem": mem, "wait": wait, "ids": ids, "note": note}
    words = [f"{name}={value}" for name, value in values.items() if value is not None]
    words += [name for name, given in (("share", share), ("ignore-mask", ignore_mask)) if given]
    request = (c_char_p * (len(words) + 1))(*map(_encode, words))

    raised: list[BaseException] = []
    watcher = _watch(on_wait, raised)
    next(watcher)
    call = library.gpuset_acquire_context if context else library.gpuset_acquire
    handle = c_void_p()
    try:
        status = call(request, WaitCallback(watcher.send), None, byref(handle))
        if raised:
            raise raised.pop()
        _check(status)
        return Lease(handle)
    except BaseException:
        library.gpuset_release(handle)
        raise
    finally:
        refresh_environ()
