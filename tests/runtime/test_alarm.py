"""The timeout of a deployed run must not land where it would leave the function stuck."""

import subprocess
import sys
from threading import current_thread

import pytest

from flowless.runtime import threads
from flowless.runtime.errors import Timeout
from flowless.runtime.fragile import Lock

# In a process of its own, since signals need the main thread and pytest has an alarm too.
SLOW_SIGNATURE = """
import time
from concurrent.futures import Future

from awscrt import auth, http

from flowless.runtime.errors import Timeout
from flowless.runtime.lambda_host import AlarmWatchdog

set_result = Future.set_result
Future.set_result = lambda *given: (time.sleep(0.2), set_result(*given))
credentials = auth.AwsCredentialsProvider.new_static("key", "secret")
config = auth.AwsSigningConfig(credentials_provider=credentials, region="r", service="sqs")
try:
    AlarmWatchdog().arm(0.05)
    auth.aws_sign_request(http.HttpRequest(headers=http.HttpHeaders([("host", "h")])), config).result(2)
    time.sleep(2)
except Timeout:
    print("timed out")
"""


def test_an_alarm_waits_for_a_signature_and_then_rings():
    done = subprocess.run([sys.executable, "-c", SLOW_SIGNATURE], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("timed out\n", "")


def test_a_worker_that_is_left_behind_at_a_lock_does_not_keep_it():
    lock, workers = Lock(), []

    def work(_):
        workers.append(current_thread())
        # As Python 3.14 enters a `with`: by a plain call, after which a timeout can land.
        lock.__enter__()

    with lock, pytest.raises(Timeout):
        threads.supervise(0.05, work, None)
    workers[0].join()
    assert lock.acquire(blocking=False)
