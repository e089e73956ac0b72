"""Tune glibc's allocator. It cannot be undone, so only the command line does it."""

import ctypes
import platform

M_TRIM_THRESHOLD = -1  # from glibc's malloc.h
M_MMAP_THRESHOLD = -3


def reuse_freed_memory() -> None:
    """By default glibc hands a step's tensors back to the kernel, and the next step faults every page in again."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**28)
