"""The inspector's calls about dead letters, also those of queues that an edit has taken away."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from flowless.compiler.edits.outline import outline_of
from flowless.compiler.env_config import redactor_of
from flowless.compiler.needs.queues import Queue, queues_of
from flowless.language.problems import UserError
from flowless.local.debug.masks import unmasked
from flowless.local.dev.forms import Fields, message_in, pretty, service_in
from flowless.local.dev.workspace import Workspace
from flowless.local.queue_admin import bucket_of, resend
from flowless.runtime.continuation import RESUME
from flowless.runtime.errors import FlowError
from flowless.runtime.queues import envelope, inbox
from flowless.runtime.queues.limits import SQS_BYTES
from flowless.runtime.queues.redrive import DeadLetter, read_dead_letter
from flowless.runtime.values import from_json

Json = dict[str, Any]

MAX_LETTERS = 20


class Letters:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._world = workspace.world

    def show(self, fields: Fields) -> list[Json]:
        """The newest."""
        found = self._find(fields)
        redact = redactor_of(service_in(fields, self._workspace).files.env)
        runs = {(it.function.name, it.event_id): it.pid for it in self._workspace.journal.entries().values()}
        shown = []
        for queue, letter in found[::-1][:MAX_LETTERS]:
            letter.load(bucket_of(queue, self._world.account))
            facts = letter.to_dict(redact)
            facts.update(body=pretty(facts["body"]), vars=pretty(facts["vars"]))
            shown.append({**facts, "run": runs.get((letter.flow, letter.event_id))})
        return shown

    def redrive(self, fields: Fields) -> Json:
        """The letter with this `id`, or all of the queue's. A `body` takes the place of its own."""
        found, since = self._find(fields), time.time()
        for queue, letter in found:
            target = self._successor(queue)
            resend(
                self._edited(letter, target, fields) if "body" in fields else letter,
                queue,
                target,
                self._world.account,
            )
        started = {"eventID": found[0][1].event_id, "since": int(since * 1000)} if found else {}
        return {"redriven": len(found), **started}

    def discard(self, fields: Fields) -> Json:
        from flowless.local.stranded import stores_of

        found, account = self._find(fields), self._world.account
        service = service_in(fields, self._workspace)
        for queue, letter in found:
            account.queues.delete(queue.dead_letter_name, {letter.received["MessageId"]})
        # A message that was corrected and sent again has the same inbox item, and may be a dead letter too.
        needed = {
            letter.inbox_id for _, letter in self._find({"service": service.name, "queue": fields["queue"]})
        }
        stores, outline = stores_of(service, account), outline_of(service)
        for queue, letter in found if stores.table else ():
            if letter.inbox_id not in needed:
                inbox.forget(stores.items, stores.bucket, queue.name, letter.inbox_id, letter.id)
                for block in outline.blocks if letter.flow in outline.flows else ():
                    block.state.discard(stores, outline.flows[letter.flow], block, {letter.event_id})
        return {"discarded": len(found)}

    def _find(self, fields: Fields) -> list[tuple[Queue, DeadLetter]]:
        """Oldest first."""
        service, store = service_in(fields, self._workspace), self._world.account.queues
        if not fields.get("queue"):
            raise UserError("name a queue")
        found = [
            (queue, read_dead_letter(queue.key, queue.function.name, message))
            for queue in self._workspace.known_queues.values()
            if (queue.function.service.name, queue.key) == (service.name, fields["queue"])
            for message in store.peek(queue.dead_letter_name)
        ]
        if "id" in fields and not (found := [each for each in found if each[1].id == fields["id"]]):
            raise UserError("this dead letter has been redriven or discarded already")
        return sorted(found, key=lambda each: each[1].rank)

    def _successor(self, queue: Queue) -> Queue:
        """The queue itself, or else the one that its flow now reads."""
        service = service_in({"service": queue.function.service.name}, self._workspace)
        if same := queues_of(service).get(queue.key):
            return same[0]
        function = service.functions.get(queue.function.name)
        for other in function.needs.queues.consumes if function else ():
            if other.kind == queue.kind and bool(other.arn) == bool(queue.arn):
                return other
        raise UserError(f'no flow reads "{queue.key}" any more; undo that edit to redrive its dead letters')

    def _edited(self, letter: DeadLetter, queue: Queue, fields: Fields) -> DeadLetter:
        """It keeps its id, and its masked values unless they were overwritten."""
        host, bucket = self._world.host(queue.function), bucket_of(queue, self._world.account)
        letter.load(bucket)
        shown, (body, vars) = (
            letter.to_dict(redactor_of(queue.function.service.files.env)),
            message_in(fields),
        )
        body, vars = unmasked(body, shown["body"], letter.body), unmasked(vars, shown["vars"], letter.vars)
        try:
            if envelope.MARK in letter.message["MessageAttributes"] and not queue.arn:
                found = envelope.unpack(letter.message["Body"])
                content = found.get("message") or envelope.unpack(bucket.get(found["payload"]))["message"]
                if RESUME in content and vars.keys() != content["vars"].keys():
                    raise UserError("this message goes on in mid-flow, so it cannot gain or lose a variable")
                packed = envelope.queue_json({**content, "body": body, "vars": vars})
                text = envelope.pack(
                    host, {}, found["id"], found["correlationID"], found["sys"], packed, SQS_BYTES
                )
            elif vars:
                raise UserError("this queue holds plain messages, which have no variables")
            else:
                is_text = isinstance(body, str) and not _is_json(letter.message["Body"])
                text = body if is_text else envelope.queue_json(body)
        except FlowError as error:
            raise UserError(error.text) from None
        return replace(letter, message={**letter.message, "Body": text})


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except ValueError:
        return False
    return True
