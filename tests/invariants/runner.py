"""Runs a range of seeds, and prints each that fails: `python -m tests.invariants.runner FIRST COUNT`."""

import argparse
import gc
import itertools
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from flowless import LoadError
from tests.invariants.checks import Violation, violations
from tests.invariants.deliveries import Endless
from tests.invariants.edits import add_edit
from tests.invariants.generator import Generator
from tests.invariants.history import History, is_shared_send
from tests.invariants.ledger import entries_of
from tests.invariants.model import expect
from tests.invariants.report import report
from tests.invariants.scenario import play
from tests.invariants.shrinker import shrink
from tests.invariants.tree import Case
from tests.support.environment import make_environment_safe

_MOST_WORK = 40
"""A mark counts one, and a send two. Many small cases find more in a minute than a few large ones."""


class Verdict(NamedTuple):
    case: Case
    violations: list
    history: History
    meets_known_limit: bool = False

    def reached(self):
        """What the case came to test, so that a generator which has gone blunt is noticed."""
        history = self.history
        found = {
            f"outcome {run.outcome}" for each in history.deliveries for run, _ in each.runs if run.outcome
        }
        found |= {fault.partition(":")[0] for each in history.deliveries for fault in each.faults}
        calls = [call for each in history.deliveries for call in each.calls]
        entries = entries_of(history)
        more = {
            f"edit {history.edit}": history.edit,
            "runs side by side": any(each.has_runs_side_by_side for each in history.deliveries),
            "sends in one request": any(map(is_shared_send, calls)),
            "concurrent loop": any(block.options.get("concurrency", 1) > 1 for block in self.case.blocks()),
            "redrive": history.redriven,
            "compensation": any(each.verb == "undid" for each in entries),
            "signal": any(each.verb == "took" for each in entries),
            "late redrive": history.redriven_late,
            "known limit": self.meets_known_limit,
        }
        return found | {name for name, happened in more.items() if happened}


def case_of(seed):
    for variant in itertools.count():
        generator = Generator(f"{seed}/{variant}")
        case = generator.generate()
        if generator.maybe(0.6):
            add_edit(generator)
        expected = expect(case, edited_blocks=True)
        if 2 <= expected.marks.total() + 2 * expected.most_sends.total() <= _MOST_WORK:
            case.seed = case.luck = seed
            return case


def judge(case):
    with tempfile.TemporaryDirectory() as folder:
        try:
            history = play(case, Path(folder))
        except LoadError as error:
            return Verdict(case, [Violation("refused by validate", str(error))], History())
        except Endless:
            return Verdict(case, [Violation("endless", "the queues never become empty")], History())
        except Exception:
            return Verdict(case, [Violation("exception", traceback.format_exc())], History())
    found = violations(case, history)
    faults = [each for each in found if not each.is_known_limit]
    return Verdict(case, faults, history, len(faults) < len(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--shrink", action="store_true", help="make each failing case as small as it can be")
    parser.add_argument("--brief", action="store_true", help="print one line for each failing case")
    options = parser.parse_args()
    make_environment_safe()
    # The collector would otherwise walk moto and the SDK's models several times a case.
    gc.set_threshold(50_000)
    began, failures, reached = time.process_time(), Counter(), Counter()
    for seed in range(options.first, options.first + options.count):
        verdict = judge(case_of(seed))
        reached.update(verdict.reached())
        if verdict.violations:
            kind, detail, _ = verdict.violations[0]
            failures[kind] += 1
            if options.brief:
                print(f"seed {seed}: {kind}: {detail.splitlines()[-1][:200]}", flush=True)
            else:
                print(report(shrink(verdict, judge) if options.shrink else verdict), flush=True)
    seconds = (time.process_time() - began) / options.count
    print(
        f"{options.count} cases, {seconds:.3f}s of CPU each. Those that had: {dict(sorted(reached.items()))}"
    )
    print(f"{failures.total()} failed: {dict(failures)}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
