import time


def eventually(check, timeout=30, what=None):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"{what or check.__qualname__} did not happen within {timeout} s")
        time.sleep(0.05)
    return result
