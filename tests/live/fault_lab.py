"""Running a command so that it is killed, or its disk fails, at a chosen write.

The kernel hands us each system call that could change a file (see seccomp_unotify(2)), so the
program is tested as it is built, and the calls of all its threads and children are in one order.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import signal
import struct
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

LIBC, NAMES = ctypes.CDLL(None, use_errno=True), ctypes.CDLL("libseccomp.so.2")
# Which argument names the file: a descriptor, or a path.
BY_DESCRIPTOR = dict.fromkeys(["write", "writev", "pwrite64", "ftruncate", "fsync", "fdatasync"], 0)
BY_PATH = {
    **dict.fromkeys(["open", "mkdir", "rename", "unlink", "rmdir"], 0),
    **dict.fromkeys(["openat", "mkdirat", "renameat", "renameat2", "unlinkat", "symlink"], 1),
}
CALLS = {
    NAMES.seccomp_syscall_resolve_name(name.encode()): name for name in BY_DESCRIPTOR | BY_PATH
}
NEEDS_NO_ROOM = ("rename", "unlink", "rmdir")
RECEIVE, ANSWER, GO_ON = 0xC0502100, 0xC0182101, 1
FAULTS = {"kill": None, "full": errno.ENOSPC, "read-only": errno.EROFS}


def intercept():
    """Filters the calling thread and its children. Returns the descriptor that hears of them."""
    load, if_equal, give, ask_us, allow = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
    numbers = [number for number in CALLS if number >= 0]
    tests = [(if_equal, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    steps = [(load, 0, 0, 0), *tests, (give, 0, 0, allow), (give, 0, 0, ask_us)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, set_filter, with_listener = 38, 1, 8
    LIBC.prctl(no_new_privileges, 1, 0, 0, 0)
    seccomp = NAMES.seccomp_syscall_resolve_name(b"seccomp")
    listener = LIBC.syscall(seccomp, set_filter, with_listener, program)
    assert listener >= 0, os.strerror(ctypes.get_errno())
    return listener


def changed_file(thread, call, arguments):
    if call in BY_DESCRIPTOR:
        return os.readlink(f"/proc/{thread}/fd/{arguments[0]}")
    if call.startswith("open") and not arguments[BY_PATH[call] + 1] & os.O_CREAT:
        return ""
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        memory.seek(arguments[BY_PATH[call]])
        path = os.fsdecode(memory.read(4096).partition(b"\0")[0])
    return "" if call.startswith(("open", "mkdir")) and os.path.exists(path) else path


class Run:
    """One run. `steps` are its changes below `folder`. From step `at` on it meets `fault`."""

    def __init__(self, command, env, folder, fault=None, at=None):
        self.folder, self.fault, self.at, self.steps = f"{folder}/", fault, at, []
        self.listener, has_listener = None, threading.Event()

        def start(output):
            self.listener = intercept()
            has_listener.set()
            return subprocess.Popen(
                command, env=env, cwd=folder, stdout=output, stderr=output, process_group=0
            )

        with tempfile.TemporaryFile() as output, ThreadPoolExecutor(1) as thread:
            self.started = thread.submit(start, output)
            assert has_listener.wait(60), self.started.exception(0)
            while not self.started.done() or self.started.result().poll() is None:
                if select.select([self.listener], [], [], 0.005)[0]:
                    # The caller can die while we look at it.
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                        self.serve()
            os.close(self.listener)
            output.seek(0)
            self.code, self.said = self.started.result().returncode, output.read().decode()

    def serve(self):
        notice = bytearray(80)
        fcntl.ioctl(self.listener, RECEIVE, notice)
        serial, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        call, error = CALLS[number], 0
        with contextlib.suppress(OSError):
            if (path := changed_file(thread, call, arguments)).startswith(self.folder):
                error = self.meet(call, path.removeprefix(self.folder))
        answer = struct.pack("QqiI", serial, 0, -error, 0 if error else GO_ON)
        fcntl.ioctl(self.listener, ANSWER, answer)

    def meet(self, call, path):
        # Of many writes to one file, the first two stand for all: none made, and some.
        if self.steps[-2:] != [(call, path)] * 2:
            self.steps.append((call, path))
        if self.fault is None or len(self.steps) <= self.at:
            return 0
        if self.fault == "kill":
            os.killpg(self.started.result().pid, signal.SIGKILL)
            return errno.EINTR
        return 0 if self.fault == "full" and call.startswith(NEEDS_NO_ROOM) else FAULTS[self.fault]
