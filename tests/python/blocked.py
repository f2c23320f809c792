"""Blocks in the system call that its first argument names, until a line of input. Then it prints the result.

With a second argument it begins the call only once it is being traced, as if it had raced the attach.
Python makes many calls again after EINTR, so those are made through ctypes.
"""

import ctypes
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import tempfile
import threading
import time

SIZE = 1_000_000
DATA = bytes(range(250)) * (SIZE // 250)
MINUTE_MS = 60_000
libc = ctypes.CDLL(None, use_errno=True)
near, far = socket.socketpair()
reading, writing = os.pipe()
received = []


def drain(descriptor):
    with open(descriptor, "rb", closefd=False) as file:
        received.append(file.read(SIZE) == DATA)


def wake():
    far.send(b"x")


def with_timeout(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 60, 0))
    return sock.fileno()


def epoll_wait(timeout):
    with select.epoll() as events:
        events.register(near, select.EPOLLIN)
        return libc.epoll_wait(events.fileno(), ctypes.create_string_buffer(12), 1, timeout)


def epoll_of_python():
    with select.epoll() as events:
        events.register(near, select.EPOLLIN)
        return len(events.poll(60))


def send_file():
    with tempfile.TemporaryFile() as file:
        file.write(DATA)
        file.flush()
        return os.sendfile(near.fileno(), file.fileno(), 0, SIZE)


def receive_all():
    far.send(DATA[:100])
    return near.recv(SIZE, socket.MSG_WAITALL) == DATA


def wait_for_signal(timeout):
    return libc.sigtimedwait(struct.pack("Q120x", 1 << (signal.SIGUSR2 - 1)), None, timeout)


def signal_main():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR2)


def wait_for_child():
    child = os.posix_spawnp("head", ["head", "-c1"], os.environ, file_actions=[
        (os.POSIX_SPAWN_DUP2, near.fileno(), 0),
        (os.POSIX_SPAWN_DUP2, writing, 1),
    ])
    return libc.waitpid(child, None, 0) == child


def wait_for_lock():
    fcntl.flock(locked, fcntl.LOCK_EX)
    return libc.flock(os.open(lock_path, os.O_RDONLY), fcntl.LOCK_EX)


def open_fifo():
    os.mkfifo(fifo)
    return libc.open(fifo.encode(), os.O_RDONLY) > 0


def connect():
    socket.create_connection(server.getsockname()).close()


folder = tempfile.TemporaryDirectory()
fifo = os.path.join(folder.name, "fifo")
lock_path = os.path.join(folder.name, "lock")
locked = os.open(lock_path, os.O_CREAT | os.O_RDWR)
server = socket.create_server(("127.0.0.1", 0))
pieces = [DATA[:10], DATA[10:700_000], DATA[700_000:]]
byte = ctypes.create_string_buffer(1)

# Each has the call, and what ends it.
WAYS = {
    "write": (lambda: os.write(writing, DATA), lambda: drain(reading)),
    "writev": (lambda: os.writev(writing, pieces), lambda: drain(reading)),
    "send": (lambda: near.send(DATA), lambda: drain(far.fileno())),
    "sendmsg": (lambda: near.sendmsg(pieces), lambda: drain(far.fileno())),
    "sendfile": (send_file, lambda: drain(far.fileno())),
    "recv-all": (receive_all, lambda: far.sendall(DATA[100:])),
    "recv": (lambda: libc.recv(near.fileno(), byte, 1, 0), wake),
    "recv-timeout": (lambda: libc.recv(with_timeout(near), byte, 1, 0), wake),
    "read": (lambda: libc.read(reading, byte, 1), lambda: os.write(writing, b"x")),
    "accept": (lambda: libc.accept(server.fileno(), None, None) > 0, connect),
    "accept-timeout": (lambda: libc.accept(with_timeout(server), None, None) > 0, connect),
    "epoll": (lambda: epoll_wait(-1), wake),
    "epoll-timeout": (lambda: epoll_wait(MINUTE_MS), wake),
    "epoll-python": (epoll_of_python, wake),
    "sigwait": (lambda: wait_for_signal(None), signal_main),
    "sigwait-timeout": (lambda: wait_for_signal(struct.pack("ll", 60, 0)), signal_main),
    "waitpid": (wait_for_child, wake),
    "flock": (wait_for_lock, lambda: fcntl.flock(locked, fcntl.LOCK_UN)),
    "open-fifo": (open_fifo, lambda: os.open(fifo, os.O_RDWR)),
}


def is_traced():
    with open("/proc/self/status") as status:
        return "TracerPid:\t0" not in status.read()


def release_on_input():
    sys.stdin.readline()
    release()


call, release = WAYS[sys.argv[1]]
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
releaser = threading.Thread(target=release_on_input, daemon=True)
releaser.start()
print("ready", flush=True)
while len(sys.argv) > 2 and not is_traced():
    time.sleep(0.01)
result = call()
# After a short write the reader waits for good.
releaser.join(5)
print(result, received, flush=True)
sys.stdin.readline()
