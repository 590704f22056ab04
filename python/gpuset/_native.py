"""libgpuset, as gpuset.h declares it."""
from __future__ import annotations

import ctypes
import os
import threading
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

SONAME = "libgpuset.so.1"
VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "GPUSET_GPUS",
             "GPUSET_UUIDS", "GPUSET_COUNT", "GPUSET_LEASE", "ROCR_VISIBLE_DEVICES",
             "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")

# It leaves out the last parameter, so that a generator's send can be the callback.
WaitCallback = ctypes.CFUNCTYPE(c_int, c_char_p)

_bundled = Path(__file__).with_name(SONAME)
library = ctypes.CDLL(str(_bundled) if _bundled.exists() else SONAME)

for _name in ("acquire", "acquire_context"):
    _function = getattr(library, f"gpuset_{_name}")
    _function.argtypes = [POINTER(c_char_p), WaitCallback, c_void_p, POINTER(c_void_p)]
for _names, _result in (("index cuda_index", c_int), ("memory_total memory_free", c_int64),
                        ("label uuid pci_bus_id name state variable", c_char_p)):
    for _name in _names.split():
        _function = getattr(library, f"gpuset_{_name}")
        _function.argtypes = [c_void_p, c_int]
        _function.restype = _result
library.gpuset_list.argtypes = [c_char_p, POINTER(c_void_p)]
library.gpuset_current.argtypes = [POINTER(c_void_p)]
library.gpuset_count.argtypes = library.gpuset_release.argtypes = [c_void_p]
library.gpuset_release.restype = None
library.gpuset_error.restype = library.gpuset_version.restype = c_char_p

_getenv = ctypes.PyDLL(None).getenv
_getenv.argtypes = [c_char_p]
_getenv.restype = c_char_p

environ_lock = threading.RLock()
os.register_at_fork(before=environ_lock.acquire, after_in_parent=environ_lock.release,
                    after_in_child=environ_lock.release)


def refresh_environ() -> None:
    """os.environ is a copy, which misses the library's changes. PyTorch reads the mask there."""
    with environ_lock:
        for name in map(os.fsencode, VARIABLES):
            value = _getenv(name)
            if value is None:
                os.environb.pop(name, None)
            elif value != os.environb.get(name):
                os.environb[name] = value
