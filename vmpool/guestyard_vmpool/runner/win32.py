"""The calls of the Windows API that the standard library lacks."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
_ACCOUNTING_INFORMATION, _EXTENDED_LIMIT_INFORMATION = 1, 9
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA, _PROCESS_SUSPEND_RESUME = 0x1, 0x100, 0x800
_REG_OPTION_VOLATILE, _KEY_READ = 0x1, 0x20019


class _Limits(ctypes.Structure):
    _fields_ = (
        ("user_times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_sets", ctypes.c_size_t * 2),
        ("active_processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Accounting(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_faults", wintypes.DWORD),
        ("total_processes", wintypes.DWORD),
        ("active_processes", wintypes.DWORD),
        ("terminated_processes", wintypes.DWORD),
    )


def _function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    # Undeclared, a handle would be cut to 32 bits.
    function = getattr(ctypes.WinDLL(library, use_last_error=True), name)
    function.restype, function.argtypes = result, arguments
    return function


_BOOL, _DWORD, _HANDLE = wintypes.BOOL, wintypes.DWORD, wintypes.HANDLE
_LONG, _POINTER, _TEXT = wintypes.LONG, wintypes.LPVOID, wintypes.LPCWSTR
_create_job = _function("kernel32", "CreateJobObjectW", _HANDLE, _POINTER, _TEXT)
_set_job = _function("kernel32", "SetInformationJobObject", _BOOL, _HANDLE, ctypes.c_int, _POINTER, _DWORD)
_query_job = _function(
    "kernel32", "QueryInformationJobObject", _BOOL, _HANDLE, ctypes.c_int, _POINTER, _DWORD, _POINTER
)
_assign = _function("kernel32", "AssignProcessToJobObject", _BOOL, _HANDLE, _HANDLE)
_terminate_job = _function("kernel32", "TerminateJobObject", _BOOL, _HANDLE, wintypes.UINT)
_open_process = _function("kernel32", "OpenProcess", _HANDLE, _DWORD, _BOOL, _DWORD)
_close = _function("kernel32", "CloseHandle", _BOOL, _HANDLE)
# Popen closes the handle of the first thread, which ResumeThread would need.
_resume = _function("ntdll", "NtResumeProcess", _LONG, _HANDLE)
_create_key = _function(
    "advapi32", "RegCreateKeyExW", _LONG, _HANDLE, _TEXT, _DWORD, _TEXT, _DWORD, _DWORD, *[_POINTER] * 3
)
_close_key = _function("advapi32", "RegCloseKey", _LONG, _HANDLE)
_set_time = _function("kernel32", "SetSystemTime", _BOOL, _POINTER)


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Job:
    """A Job Object. Until it is detached, its processes die with this one."""

    def __init__(self) -> None:
        self._handle: int | None = _checked(_create_job(None, None))
        # A cancel and the command's own thread may both end the job, and Windows reuses a closed handle.
        self._lock = threading.Lock()
        self._set_flags(_KILL_ON_JOB_CLOSE)

    def _set_flags(self, flags: int) -> None:
        limits = _Limits(flags=flags)
        _checked(
            _set_job(self._handle, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
        )

    def adopt(self, pid: int) -> None:
        """Take in a process that was created suspended, and let it run."""
        access = _PROCESS_TERMINATE | _PROCESS_SET_QUOTA | _PROCESS_SUSPEND_RESUME
        process = _checked(_open_process(access, False, pid))
        try:
            _checked(_assign(self._handle, process))
            if _resume(process) < 0:
                raise OSError("The shell was created, but could not be started.")
        finally:
            _close(process)

    def kill(self) -> None:
        with self._lock:
            if self._handle:
                _terminate_job(self._handle, 1)
                self._close()

    def detach(self) -> bool:
        """Returns whether any of its processes still runs. If so, `kill` can end them later."""
        with self._lock:
            if self._handle:
                self._set_flags(0)
                if self._is_empty():
                    self._close()
            return self._handle is not None

    def _is_empty(self) -> bool:
        counts = _Accounting()
        size = ctypes.sizeof(counts)
        is_known = _query_job(self._handle, _ACCOUNTING_INFORMATION, ctypes.byref(counts), size, None)
        return bool(is_known) and not counts.active_processes

    def _close(self) -> None:
        _close(self._handle)
        self._handle = None


def make_volatile_key(root: int, name: str) -> None:
    """A registry key that is kept in memory only. One that exists is left as it is."""
    key = _HANDLE()
    error = _create_key(root, name, 0, None, _REG_OPTION_VOLATILE, _KEY_READ, None, ctypes.byref(key), None)
    if error:
        raise ctypes.WinError(error)
    _close_key(key)


def set_clock(seconds: float) -> None:
    year, month, day, hour, minute, second = time.gmtime(seconds)[:6]
    # A SYSTEMTIME, whose day of the week is ignored.
    _checked(
        _set_time((wintypes.WORD * 8)(year, month, 0, day, hour, minute, second, int(seconds % 1 * 1000)))
    )
