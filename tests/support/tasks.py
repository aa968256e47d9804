"""Work that other processes can import, and that tells where it ran."""

import os
import signal
import time
import uuid


class Counted:
    """Each copy that arrives in a process has another `copy`."""

    def __init__(self):
        self.copy = uuid.uuid4()

    def __reduce__(self):
        return Counted, ()


def slow_square(shared, number):
    time.sleep(0.05)
    return number**2, os.getpid(), shared.copy


def killing_square(pids, number):
    home, victim = pids
    if number == 2 and os.getpid() != home:
        os.kill(victim, signal.SIGKILL)
    time.sleep(0.05)
    return number**2, os.getpid()


def fatal_elsewhere(home, number):
    if number == 2 and os.getpid() != home:
        os._exit(1)
    return number
