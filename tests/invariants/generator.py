"""Makes a case from a seed.

Whatever the order of deliveries and wherever a fault falls, a case has one right result. `Scope` holds the
rules that keep it so.
"""

import itertools
import random
from dataclasses import dataclass, replace

from tests.invariants.tree import CONSUMERS, LOOP_VARIABLES, Block, Case

SOURCES = {"queue": 6, "fifo": 3, "events": 2, "cron": 2, "http": 2, "file": 2}
_DEEPEST = 4


@dataclass(frozen=True)
class Scope:
    depth: int = 0
    loops: tuple = ()
    """Each enclosing loop's variable, and its values."""
    attempts: int = 0
    """The nearest retry's `maxAttempts`, if blocks may depend on its attempt."""
    may_fail: bool = True
    may_wait: bool = True
    sleeps: bool = False
    """In a fork, a concurrent loop or the flow's error chain, where a wait must fit in the run."""
    pure: bool = False
    """Blocks must pass the message on as it came, so that an edit can add or remove them."""
    repeats: bool = False
    """A place can be reached twice with the same loop values."""
    is_cached: bool = False


class Generator:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self._labels = itertools.count(1)
        self.budget = chance.randint(4, 11)
        source, calm = self.pick(SOURCES), chance.random() < 0.4
        self.case = Case(
            source,
            messages=[
                f"m{number}" for number in range(1 if source == "cron" else chance.choice((1, 2, 2, 3)))
            ],
            calm=calm,
            max_receives=chance.choice((1, 1, 2) if calm else (1, 2, 5, 5)),
            fifo_sink=chance.random() < 0.25,
            large=source in ("queue", "fifo", "events") and chance.random() < 0.03,
            fault_rate=0 if calm else chance.choice((0, 0.03, 0.08, 0.15, 0.25)),
            repeat_rate=chance.choice((0, 0.15, 0.4)),
            overlap_rate=chance.choice((0, 0, 0.1, 0.3)),
            gate_opens=chance.choice((0, 15, 600)),
            redrive_after=chance.choice((1, 20, 60)),
            is_saga=chance.random() < 0.2,
            redrives_at_once=self.maybe(0.3),
            concurrency=chance.choice((0, 0, 1, 2, 10, 10)) if source in ("queue", "events", "file") else 0,
        )

    def pick(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def maybe(self, probability):
        return self.random.random() < probability

    def new(self, kind, scope, chains=None, **options):
        label = next(self._labels)
        name = f"b{label}" if self.maybe(0.25) else ""
        return Block(kind, label, options, chains or {}, name, scope=scope)

    def generate(self):
        case, scope = self.case, Scope()
        if case.calm and case.source != "cron" and self.maybe(0.08):
            case.messages.append(case.messages[0])
            case.process.append(self.new("dedupe", scope, {"process": self.chain(scope)}))
        if case.source == "cron" and self.maybe(0.3):
            case.process.append(self.paginate(replace(scope, may_fail=False)))
            case.process[0].options.update(moves=True, for_two_ticks=True)
            case.fault_rate = case.overlap_rate = 0
        if case.is_saga:
            case.process.append(self.step(scope))
            self.budget += 2
        case.process += self.chain(scope)
        for _ in range(self.pick({0: 24 if case.is_saga else 6, 1: 4, 2: 0.5})):
            case.process += [self.join(scope), *self.chain(scope)]
        if case.is_saga and self.maybe(0.9):
            case.process.append(self.fail(scope) if case.calm or self.maybe(0.4) else self.outage(scope))
        if self.maybe(0.85):
            case.process.append(self.mark(scope))
        if case.has("fail", "flaky", "barrier") and self.maybe(0.3):
            self.budget = 2
            scope = Scope(depth=2, may_fail=False, sleeps=True, pure=True)
            case.error = [*self.chain(scope), self.new(self.pick({"body": 1, "rethrow": 1}), None)]
        return case

    def join(self, scope):
        """A block that stands only at the top level."""
        join = self.pick({"none": 2, "whole": 4, "cut": 2, "late": self.case.calm, "batch": 2})
        if join == "batch":
            return self.new("batch", scope)
        # A group that waits for a dead letter would keep other elements with it, and which ones is chance.
        inner = replace(scope, may_fail=join != "cut", may_wait=join != "late")
        each = self.chain(inner)
        if join == "whole" and self.maybe(0.1):
            each.append(self.new("split", inner, {"each": self.chain(inner)}, join=join, size=2))
        size = 3 if join == "cut" else self.random.choice((1, 2, 2, 3))
        return self.new("split", scope, {"each": each}, join=join, size=size, drops_late=self.maybe(0.4))

    def chain(self, scope):
        blocks = []
        for _ in range(self.random.randint(1, 3) if self.budget > 0 else 1):
            blocks.append(block := self.block(scope))
            if block.kind in ("send", "call") and self.maybe(0.25) and self._may_repeat(block):
                blocks.append(replace(block, name=""))
            elif block.holds({"retry", "throttle", "barrier", "paginate"}) and self.maybe(0.5):
                blocks.insert(-1, self.mark(scope) if self.maybe(0.6) else self.send(scope))
        return blocks

    def _may_repeat(self, block):
        return self.case.calm or not block.holds({"cache-scope", "dedupe"})

    def block(self, scope):
        self.budget -= 1
        calm, changes, waits = self.case.calm, not scope.pure, scope.may_wait
        stores = waits and not scope.sleeps
        weights = {
            self.mark: 4,
            self.send: 5,
            self.throttle: 3 * waits,
            self.barrier: 1.2 * stores,
            self.delay: 1.5 * stores,
            self.signalled: 1.5 * (stores and changes),
            self.change: 2.5 * changes,
            self.filter: changes * (1.5 if scope.loops else 0.5),
            self.fail: 0.4 * (changes and scope.may_fail),
            self.outage: 1.5 * (not calm and not scope.sleeps),
        }
        if self.budget > 0 and scope.depth < _DEEPEST:
            loops = len(scope.loops) < len(LOOP_VARIABLES)
            weights |= {
                self.retry: 6 * waits,
                self.step: (14 if self.case.is_saga else 4) * (stores and changes and not scope.is_cached),
                self.branch: 3,
                self.foreach: 5 * loops,
                self.enrich: 2,
                self.call: 2.5,
                self.fork: 1.2,
                self.handle_errors: 3.5 * changes,
                self.dedupe: 2.5 * changes,
                # A cache that cannot be reached is no error, so a second visit may or may not hit it.
                self.cache_scope: 1.5 * (changes and (calm or not scope.repeats)),
                self.paginate: 3 * (changes and stores and loops),
            }
        return self.pick(weights)(scope)

    def inside(self, scope, **changes):
        return self.chain(replace(scope, depth=scope.depth + 1, **changes))

    def condition(self, scope):
        if scope.loops and self.maybe(0.75):
            name, values = self.random.choice(scope.loops)
            return name, self.random.choice(values), self.maybe(0.5)
        return "m", self.random.choice("01"), self.maybe(0.5)

    def mark(self, scope):
        return self.new("mark", scope, counts_attempts=bool(scope.attempts))

    def send(self, scope):
        return self.new("send", scope, to=self.pick(dict(zip(CONSUMERS, (6, 1, 2), strict=True))))

    def change(self, scope):
        return self.new(self.random.choice(("body", "note")), scope)

    def filter(self, scope):
        return self.new("filter", scope, condition=self.condition(scope))

    def fail(self, scope):
        if scope.may_wait and not scope.sleeps and self.maybe(0.15):
            return self.new("barrier", scope, opens=False)
        return self.new("fail", scope, condition=self.condition(scope))

    def outage(self, scope):
        return self.new("outage", scope, failure=self.pick({"logical": 2, "intermittent": 1}))

    def throttle(self, scope):
        interval = "10ms" if scope.sleeps else self.random.choice(("2s", "10s", "10s", "1m"))
        return self.new("throttle", scope, interval=interval, shared=self.maybe(0.5))

    def barrier(self, scope):
        return self.new("barrier", scope, opens=True)

    def delay(self, scope):
        return self.new("delay", scope, seconds=self.random.choice((2, 10, 10, 960)))

    def signalled(self, scope):
        return self.new(
            "signalled", scope, after=self.random.choice((0, 0, 30, 960)), is_early=self.maybe(0.3)
        )

    def step(self, scope):
        return self.new("step", scope, {"process": self._remembered(scope)})

    def retry(self, scope):
        delay = "10ms" if scope.sleeps else self.random.choice(("1s", "4s", "10s", "10s", "1m"))
        attempts = self.random.choice((2, 3, 3))
        if not self.case.calm and self.maybe(0.2):
            # This one takes injected faults too, so nothing inside it may depend on the attempt.
            process = self.inside(scope, attempts=0, may_fail=False)
            return self.new(
                "retry", scope, {"process": process}, attempts=attempts, delay=delay, takes_all=True
            )
        process = self.inside(scope, attempts=attempts)
        gives_up = scope.may_fail and not scope.pure and self.maybe(0.15)
        self._add_flaky(process, attempts + 1 if gives_up else self.random.randint(2, attempts))
        return self.new("retry", scope, {"process": process}, attempts=attempts, delay=delay, takes_all=False)

    def _add_flaky(self, chain, until):
        """In the chain, or deeper where the failure still reaches the same retry, or a handler on its way."""
        block = self.random.choice(chain)
        is_concurrent = block.kind == "fork" or block.options.get("concurrency", 1) > 1
        if block.chains and block.kind != "retry" and not is_concurrent and self.maybe(0.6):
            inner = self.random.choice(list(block.chains.values()))
            if all(each.scope.attempts and each.kind != "cache-scope" for each in inner):
                return self._add_flaky(inner, until)
        flaky = self.new("flaky", chain[0].scope, until=until)
        return chain.insert(self.random.randint(0, len(chain)), flaky)

    def branch(self, scope):
        chains = {"then": self.inside(scope)}
        if self.maybe(0.5):
            chains["else"] = self.inside(scope)
        return self.new(self.random.choice(("if", "switch")), scope, chains, condition=self.condition(scope))

    def foreach(self, scope):
        name, items = LOOP_VARIABLES[len(scope.loops)], self.random.choice(("ab", "ab", "aab", "aba", "aa"))
        mode = "iterate" if scope.pure or self.maybe(0.6) else "map"
        repeats = scope.repeats or len(set(items)) < len(items)
        options = {"variable": name, "items": list(items), "mode": mode, "concurrency": 1}
        inner = replace(scope, loops=(*scope.loops, (name, items)), repeats=repeats)
        # Which of two equal elements comes first to a cache or a key would be chance.
        if mode == "map" and not repeats and self.maybe(0.7):
            options["concurrency"], inner = 2, replace(inner, may_fail=False, sleeps=True)
        return self.new("foreach", scope, {"body": self.inside(inner)}, **options)

    def paginate(self, scope):
        name, pages = LOOP_VARIABLES[len(scope.loops)], self.random.choice((2, 2, 3))
        process = self._remembered(replace(scope, loops=(*scope.loops, (name, range(1, pages + 1)))))
        options = {"variable": name, "pages": pages, "moves": self.maybe(0.6), "keyed": self.maybe(0.3)}
        return self.new("paginate", scope, {"process": process}, **options)

    def enrich(self, scope):
        keeps = [] if scope.pure else self.random.choice((["body"], ["n"], ["body", "n"]))
        return self.new("enrich", scope, {"body": self.inside(scope)}, keeps=keeps)

    def call(self, scope):
        return self.new("call", scope, {"flow": self.inside(scope)})

    def fork(self, scope):
        # A failure would cancel the other branch at a point that is chance.
        chains = {side: self.inside(scope, may_fail=False, sleeps=True) for side in ("left", "right")}
        return self.new("fork", scope, chains)

    def handle_errors(self, scope):
        process = self.inside(scope, may_fail=True)
        if self.maybe(0.7):
            process.insert(self.random.randint(1, len(process)), self.fail(process[0].scope))
        return self.new("handle-errors", scope, {"process": process, "error": self.inside(scope)})

    def _remembered(self, scope):
        """After a fault, what a later attempt left in the table can be found by an earlier one."""
        return self.inside(scope, attempts=scope.attempts * self.case.calm)

    def dedupe(self, scope):
        chains = {"process": self._remembered(scope)}
        if self.maybe(0.3):
            chains["onDuplicate"] = self.inside(scope)
        return self.new("dedupe", scope, chains)

    def cache_scope(self, scope):
        cache = self.new("cache-scope", scope, {"body": self._remembered(replace(scope, is_cached=True))})
        if self.case.calm:
            return cache
        # A hit restores no variables.
        cache.scope = replace(scope, depth=scope.depth + 1)
        return self.new("enrich", scope, {"body": [cache]}, keeps=["body"])
