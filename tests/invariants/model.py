"""What a case should do: an interpreter of its tree, written from the manual, that knows nothing of flowless.

It has no queues, faults or clock. A wait takes no time, and an outage is over.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from tests.invariants.tree import CONSUMERS, LOOP_VARIABLES


@dataclass
class Expected:
    marks: Counter = field(default_factory=Counter)
    fewest_sends: Counter = field(default_factory=Counter)
    most_sends: Counter = field(default_factory=Counter)
    """The two differ where attempts of one retry send the same thing from different blocks."""
    in_retry: set = field(default_factory=set)
    in_early_attempt: set = field(default_factory=set)
    """The marks of the attempts that fail and are followed by another."""
    before_gate: set = field(default_factory=set)
    """The marks that a message can reach without passing a barrier."""
    dead: int = 0
    standing: Counter = field(default_factory=Counter)
    """The steps that have finished, and in a saga have not been compensated, by their place."""
    signals: Counter = field(default_factory=Counter)
    """The waits outside any retry, by their key."""


@dataclass
class Message:
    body: object
    vars: dict

    def copy(self):
        return Message(self.body, dict(self.vars))

    def become(self, other):
        self.body, self.vars = other.body, dict(other.vars)


class Skipped(Exception):
    """By a filter or a dedupe."""


class Failed(Exception):
    def __init__(self, label):
        self.label, self.final = label, False


def sighting(who, body, vars, counts_attempts=False):
    """What tells one run of a mark or a consumer from another. The real ones are put in this form too."""
    names = ("m", "n", "error", "pad", *LOOP_VARIABLES, *["attempt"] * counts_attempts)
    seen = {name: vars[name] for name in names if vars.get(name) is not None}
    return who, json.dumps(body, sort_keys=True), json.dumps(seen)


def expect(case, edited_blocks):
    """With `edited_blocks`, each block of either version runs. Without, only those that both have."""
    model = Model(case, edited_blocks)
    for index, name in enumerate(case.messages):
        vars = {"m": name, "n": "", "pad": True if case.large else None}
        model.gated = False
        model.deliver(case.process, Message(name, vars), (index,))
    for _, send in model.sent_from:
        model.expected.most_sends[send] += 1
    return model.expected


_GAP, _DEAD = "gap", "dead"


class Model:
    def __init__(self, case, edited_blocks):
        self.case, self.edited_blocks = case, edited_blocks
        self.expected = Expected()
        self.sends, self.sent_from = self.expected.fewest_sends, set()
        self.cache, self.used_keys, self.cursors = {}, {}, {}
        self.retries, self.gated = 0, False
        self.results, self.finished = {}, []

    def deliver(self, chain, message, path):
        """One message's way through top-level blocks. Gives it as it leaves them, or _GAP or _DEAD."""
        self.finished = []
        try:
            for index, block in enumerate(chain):
                if block.kind != "split":
                    self.chain([block], message, path)
                elif block.options["join"] in ("whole", "late"):
                    if (joined := self.gather(block, message, path)) in (_GAP, _DEAD):
                        return joined
                    message, self.finished = joined, []
                else:
                    reset = [block] if block.options["join"] == "cut" else []
                    self.scatter(block, message, path, reset, chain[index + 1 :])
                    return _GAP
        except Skipped:
            return _GAP
        except Failed as failure:
            return self.recover(failure, message, path)
        return message

    def recover(self, failure, message, path):
        message.vars["error"] = failure.label
        self.chain(self.case.error[:-1], message, path)
        if self.case.error and self.case.error[-1].kind == "body":
            return _GAP
        if self.case.is_saga:
            self.expected.standing -= Counter(self.finished)
        self.expected.dead += 1
        return _DEAD

    def scatter(self, block, message, path, cut=(), rest=()):
        results, gated = [], self.gated
        for index in range(block.options["size"]):
            element = Message([index, message.body], {**message.vars, "m": f"{message.vars['m']}/{index}"})
            self.gated, where = gated, (*path, id(block), index)
            result = self.deliver(block.chains["each"], element, where)
            if isinstance(result, Message):
                if cut:
                    _forget_variables(result, block, result.vars["m"])
                result = self.deliver(rest, result, where)
            results.append(result)
        self.gated = gated
        return results

    def gather(self, block, message, path):
        results = self.scatter(block, message, path)
        arrived = [isinstance(result, Message) for result in results]
        if block.options["join"] == "late":
            # The first element is slow. The time counts from the first arrival, so it is late only after another.
            if not any(arrived):
                return _GAP
            if arrived[0] and any(arrived[1:]):
                arrived[0] = False
                self.expected.dead += not block.options["drops_late"]
        elif _DEAD in results:
            return _DEAD
        bodies = [
            result.body if is_there else None for result, is_there in zip(results, arrived, strict=True)
        ]
        joined = Message(bodies, dict(message.vars))
        _forget_variables(joined, block, message.vars["m"])
        return joined

    def chain(self, blocks, message, path):
        for block in blocks:
            if self.edited_blocks or not block.only:
                _BLOCKS[block.kind](self, block, message, (*path, id(block)))

    def mark(self, block, message, path):
        mark = sighting(block.label, message.body, message.vars, block.options["counts_attempts"])
        self.expected.marks[mark] += 1
        if self.retries:
            self.expected.in_retry.add(mark)
        if not self.gated:
            self.expected.before_gate.add(mark)

    def send(self, block, message, path):
        for consumer in CONSUMERS[block.options["to"]]:
            send = sighting(consumer, message.body, message.vars)
            self.sends[send] += 1
            self.sent_from.add((path, send))

    def body(self, block, message, path):
        message.body = [block.label, message.body]

    def note(self, block, message, path):
        message.vars["n"] += f"{block.label}."

    def filter(self, block, message, path):
        if not _holds(block, message):
            raise Skipped

    def fail(self, block, message, path):
        if _holds(block, message):
            raise Failed(block.label)

    def flaky(self, block, message, path):
        if message.vars["attempt"] < block.options["until"]:
            raise Failed(block.label)

    def nothing(self, block, message, path):
        pass

    def barrier(self, block, message, path):
        if not block.options["opens"]:
            raise Failed(0)
        self.gated |= not self.in_edit(path)

    def in_edit(self, path):
        return any(block.only and id(block) in path for block in self.case.blocks())

    def signalled(self, block, message, path):
        if not self.retries:
            self.expected.signals[_key(block, message)] += 1

    def step(self, block, message, path):
        if path not in self.results:
            entry = message.copy()
            self.chain(block.chains["process"], message, path)
            self.results[path] = _changes(entry, message)
            self.finished.append(_key(block, message))
            self.expected.standing[_key(block, message)] += 1
        _apply(self.results[path], message)

    def batch(self, block, message, path):
        self.finished = []
        _forget_variables(message, block, message.vars["m"])

    def branch(self, block, message, path):
        self.chain(block.chains.get("then" if _holds(block, message) else "else", ()), message, path)

    def retry(self, block, message, path):
        entry, outer, repeated = message.copy(), self.sends, Counter()
        self.retries += 1
        try:
            for attempt in range(1, block.options["attempts"] + 1):
                message.become(entry)
                message.vars["attempt"], self.sends = attempt, Counter()
                marks = self.expected.marks.copy()
                try:
                    self.chain(block.chains["process"], message, path)
                    break
                except Failed as failure:
                    failure.final |= attempt == block.options["attempts"]
                    if failure.final:
                        raise
                    self.expected.in_early_attempt.update(self.expected.marks - marks)
                finally:
                    # A send that several attempts make is one send.
                    repeated |= self.sends
        except Skipped:
            message.vars["attempt"] = entry.vars.get("attempt")
            raise
        finally:
            self.retries -= 1
            self.sends = outer
            outer.update(repeated)
        message.vars["attempt"] = entry.vars.get("attempt")

    def passes(self, blocks, message, path):
        try:
            self.chain(blocks, message, path)
        except Skipped:
            return False
        return True

    def foreach(self, block, message, path):
        name, is_map = block.options["variable"], block.options["mode"] == "map"
        outer, bodies = message.vars.get(name), []
        for index, item in enumerate(block.options["items"]):
            element = message.copy() if is_map else message
            element.vars[name] = item
            passed = self.passes(block.chains["body"], element, (*path, index))
            bodies.append(element.body if passed else None)
        message.vars[name] = outer
        if is_map:
            message.body = bodies

    def paginate(self, block, message, path):
        # A retry goes on from the last whole page, as the message stood then.
        done, saved = self.cursors.setdefault(path, (0, message.copy()))
        message.become(Message(saved.body, {**saved.vars, "attempt": message.vars.get("attempt")}))
        for page in range(done + 1, block.options["pages"] + 1):
            message.vars[block.options["variable"]] = page
            self.passes(block.chains["process"], message, (*path, page))
            message.body = saved.body
            self.cursors[path] = page, message.copy()

    def enrich(self, block, message, path):
        result = message.copy()
        self.chain(block.chains["body"], result, path)
        if "body" in block.options["keeps"]:
            message.body = result.body
        if "n" in block.options["keeps"]:
            message.vars["n"] = result.vars["n"]

    def call(self, block, message, path):
        result = message.copy()
        if self.passes(block.chains["flow"], result, path):
            message.become(result)

    def fork(self, block, message, path):
        for branch in block.chains.values():
            self.passes(branch, message.copy(), path)

    def handle_errors(self, block, message, path):
        try:
            return self.chain(block.chains["process"], message, path)
        except Failed as failure:
            message.vars["error"] = failure.label
        return self.chain(block.chains["error"], message, path)

    def dedupe(self, block, message, path):
        key = _key(block, message)
        if key not in self.used_keys:
            entry = message.copy()
            passed = self.passes(block.chains["process"], message, path)
            self.used_keys[key] = path, passed, _changes(entry, message)
        else:
            visit, passed, changes = self.used_keys[key]
            if visit == path:
                # A retry is no duplicate: it goes on with what the sub-flow made.
                _apply(changes, message)
            elif passed := "onDuplicate" in block.chains:
                self.chain(block.chains["onDuplicate"], message, path)
        if not passed:
            raise Skipped

    def cache_scope(self, block, message, path):
        key = _key(block, message)
        if key not in self.cache:
            self.chain(block.chains["body"], message, path)
            self.cache[key] = message.body
        message.body = self.cache[key]


def _changes(entry, message):
    changed = {name: value for name, value in message.vars.items() if value != entry.vars.get(name)}
    return changed, [message.body] * (message.body != entry.body)


def _apply(changes, message):
    message.vars.update(changes[0])
    message.body = changes[1][0] if changes[1] else message.body


def _holds(block, message):
    name, value, wanted = block.options["condition"]
    found = message.vars["m"][-1] if name == "m" else message.vars[name]
    return (found == value) == wanted


def _key(block, message):
    return block.label, message.vars["m"], *(message.vars[name] for name, _ in block.scope.loops)


def _forget_variables(message, block, name):
    """A group has the variables of whichever message came first, so the flow sets them all anew."""
    message.vars = {"m": name, "n": f"{block.label}:", "pad": message.vars["pad"]}


_BLOCKS = {
    "mark": Model.mark,
    "send": Model.send,
    "body": Model.body,
    "note": Model.note,
    "filter": Model.filter,
    "fail": Model.fail,
    "flaky": Model.flaky,
    "outage": Model.nothing,
    "throttle": Model.nothing,
    "barrier": Model.barrier,
    "batch": Model.batch,
    "delay": Model.nothing,
    "signalled": Model.signalled,
    "step": Model.step,
    "if": Model.branch,
    "switch": Model.branch,
    "retry": Model.retry,
    "foreach": Model.foreach,
    "paginate": Model.paginate,
    "enrich": Model.enrich,
    "call": Model.call,
    "fork": Model.fork,
    "handle-errors": Model.handle_errors,
    "dedupe": Model.dedupe,
    "cache-scope": Model.cache_scope,
}
