"""Starts NCCL, which needs no GPU for that, and prints the variables that it then has, as JSON.

usage: nccl_probe.py LIBRARY. NCCL opens a socket, so this belongs in a network namespace.
"""

import ctypes
import fcntl
import itertools
import json
import socket
import struct
import sys

SIOCSIFFLAGS = 0x8914
IFF_UP = 1

with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

unique_id = ctypes.create_string_buffer(128)
result = ctypes.CDLL(sys.argv[1]).ncclGetUniqueId(unique_id)

# NCCL puts what it reads into the C library's environment, of which os.environ is an old copy.
environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
variables: dict[str, str] = {}
for index in itertools.count():
    if environ[index] is None:
        break
    name, _, value = environ[index].decode().partition("=")
    variables.setdefault(name, value)
# NCCL's own log goes to stdout.
json.dump({"result": result, "variables": variables}, sys.stderr)
