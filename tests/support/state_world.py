"""A service with state, on a clock that moves only when it is told to."""

import json
import random
import threading
from contextlib import contextmanager

from flowless.compiler import names
from flowless.compiler.compile import compile_service
from flowless.local.stranded import stores_of
from flowless.runtime.events.writer import EventWriter
from flowless.runtime.message import Message
from tests.support.aws_calls import intercepting, refused, timed_out
from tests.support.flows import write_service
from tests.support.queue_world import Crash, QueueWorld


class StateWorld(QueueWorld):
    def __init__(self, folder, text):
        super().__init__(write_service(folder, text), frozen=True)
        self.folder = folder

    def redeploy(self, text):
        self.replace([compile_service(write_service(self.folder, text))])

    def start(self, flow, body=None, vars=None, event_id="", correlation_id="", seconds=30):
        """One run, without its source. Runs with one event id are copies of one message."""
        host = self.host(self.function(flow))
        return host.invocation(seconds).run(Message(host, body, vars, event_id, correlation_id))

    @property
    def records(self):
        return [json.loads(line) for line in self.lines if line.startswith("{")]

    def said(self, block):
        """What the log block of that name wrote, as JSON where it is."""
        texts = [
            record["message"]
            for record in self.records
            if record["location"].endswith(f":{block}") and "error" not in record
        ]
        return [json.loads(text) if text[:1] in '[{"0123456789' else text for text in texts]

    def logged(self, text):
        return [record for record in self.records if text in record["message"]]

    def items(self, prefix=""):
        table = names.table_name(self.services[0].name, "dev")
        pages = self.aws.client("dynamodb").get_paginator("scan").paginate(TableName=table)
        return [item for page in pages for item in page["Items"] if item["pk"]["S"].startswith(prefix)]

    def objects(self, prefix=""):
        name = names.bucket_name(self.services[0].name, "dev")
        bucket = name.format(account=self.aws.account, region=self.aws.region)
        found = self.aws.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [entry["Key"] for entry in found.get("Contents", ())]

    @property
    def stores(self):
        return stores_of(self.services[0], self.account)

    def events(self):
        events = []
        for run in self.runs:
            writer = EventWriter(run.invocation.host)
            writer.follow(run)
            events += [text for *_, text in writer.drain()]
        return events


FAULTS = ("crash before", "crash after", "refused", "answer lost", "sent twice")


def misbehave(fault, call, proceed):
    if fault == "refused":
        raise refused(call)
    if fault == "crash before":
        raise Crash
    response = proceed()
    if fault == "crash after":
        raise Crash
    if fault == "answer lost":
        raise timed_out(call)
    # The SDK repeats a call whose answer it lost. DynamoDB knows a transaction again, and moto does not.
    # An upload's stream is used up.
    return response if call.operation in ("TransactWriteItems", "PutObject") else proceed()


@contextmanager
def fault_at(position, fault):
    """The AWS call at that position, from 0, has the fault. Yields the calls that were made."""
    calls = []

    def interceptor(call, proceed):
        calls.append(call)
        return misbehave(fault, call, proceed) if len(calls) == position + 1 else proceed()

    with intercepting(interceptor):
        yield calls


@contextmanager
def random_faults(seed, rate):
    """Yields the faults that happened."""
    chance, happened = random.Random(seed), []

    def interceptor(call, proceed):
        if chance.random() >= rate:
            return proceed()
        happened.append(fault := chance.choice(FAULTS))
        return misbehave(fault, call, proceed)

    with intercepting(interceptor):
        yield happened


def interleave(seed, *jobs):
    """Run the jobs side by side, with a seeded choice of whose AWS call is next. Gives their results."""
    chance, changed = random.Random(seed), threading.Condition()
    ready, live, turn = set(), set(range(len(jobs))), [None]
    results, failures, own = [None] * len(jobs), [], threading.local()

    def choose():
        if live and ready == live:
            turn[0] = chance.choice(sorted(ready))
            changed.notify_all()

    def interceptor(call, proceed):
        with changed:
            ready.add(own.index)
            choose()
            changed.wait_for(lambda: turn[0] == own.index)
            turn[0] = None
            ready.remove(own.index)
        return proceed()

    def work(index):
        own.index = index
        try:
            results[index] = jobs[index]()
        except BaseException as failure:
            failures.append(failure)
        with changed:
            live.remove(index)
            choose()

    threads = [threading.Thread(target=work, args=(index,)) for index in range(len(jobs))]
    with intercepting(interceptor):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
    return results
