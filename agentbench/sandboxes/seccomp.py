"""The system calls that would get round a box's limits, as a filter for `bwrap --seccomp`. See seccomp(2)."""

import errno
import struct
from functools import cache

# Numbers on (x86_64, aarch64), from the kernel's unistd headers.
BLOCKED = {
    # Memory that belongs to no process and to no disk, so that neither limit would count it.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    # Control of the supervisor.
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # The user's keyring, which no namespace hides.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Wide parts of the kernel that ordinary programs do without.
    "bpf": (321, 280),
    "io_uring_setup": (425, 425),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    # A filter cannot read its flags. The C library falls back to clone.
    "clone3": (435, 435),
}
# In a user namespace of its own, code could mount a disk of any size.
NAMESPACE_CALLS = {"unshare": (272, 97), "clone": (56, 220)}
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column above, and AUDIT_ARCH

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
ALLOW, FAIL = 0x7FFF_0000, 0x0005_0000
X32_CALL, CLONE_NEWUSER = 0x4000_0000, 0x1000_0000


@cache
def seccomp_filter(machine: str) -> bytes | None:
    """Return the filter as a BPF program, or None on a processor whose call numbers are not listed."""
    if machine not in ARCHITECTURES:
        return None
    column, architecture = ARCHITECTURES[machine]
    # An instruction is (operation, how many to skip if true, how many if false, operand).
    block, allow = (RETURN, 0, 0, FAIL | errno.ENOSYS), (RETURN, 0, 0, ALLOW)
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, architecture), block]
    program += [(LOAD, 0, 0, NUMBER), (IF_ANY_BIT, 0, 1, X32_CALL), block]
    for numbers in BLOCKED.values():
        program += [(IF_EQUAL, 0, 1, numbers[column]), block]
    for numbers in NAMESPACE_CALLS.values():
        program += [(IF_EQUAL, 0, 4, numbers[column]), (LOAD, 0, 0, FIRST_ARGUMENT), (IF_ANY_BIT, 0, 1, CLONE_NEWUSER)]
        program += [(RETURN, 0, 0, FAIL | errno.EPERM), allow]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allow])
