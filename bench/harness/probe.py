"""Copied beside a function's code, to time it from inside its process. Imports nothing that it might."""

import os
import sys
import time

_module, _, _name = os.environ["PROBE_HANDLER"].rpartition(".")
_calls = []

_started = time.perf_counter(), time.thread_time(), time.process_time()
__import__(_module)
_imported = time.perf_counter() - _started[0], time.thread_time() - _started[1]
_handler = getattr(sys.modules[_module], _name)


def handler(event, context):
    billed = time.process_time() - _started[2]
    if event == "report":
        with open("/proc/self/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        return {"imported": _imported, "calls": _calls, "billed": billed, "peak_kb": peak}
    # A handler may do its work on other threads.
    cpu = time.process_time()
    wall = time.perf_counter()
    response = _handler(event, context)
    wall = time.perf_counter() - wall
    _calls.append((wall, time.process_time() - cpu, billed))
    return response
