"""The invariants on generated services. `python -m tests.invariants.runner SEED 1 --shrink` explains a failure."""

from collections import Counter

import pytest

from tests.invariants.report import report
from tests.invariants.runner import case_of, judge

CASES_EACH = 50
WORTH_REACHING = {
    "outcome deferred",
    "outcome parked",
    "crash before",
    "crash after",
    "answer lost",
    "runs side by side",
    "edit deployed",
    "redrive",
    "compensation",
    "signal",
    "late redrive",
}


def test_a_few_seeds_for_the_quick_run():
    for seed in range(300, 305):
        verdict = judge(case_of(seed))
        assert not verdict.violations, report(verdict)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, CASES_EACH))
def test_no_message_is_lost_or_repeated(first):
    reached = Counter()
    for seed in range(first, first + CASES_EACH):
        verdict = judge(case_of(seed))
        assert not verdict.violations, report(verdict)
        reached.update(verdict.reached())
    assert reached.keys() >= WORTH_REACHING
    assert reached["known limit"] <= CASES_EACH / 10


def test_a_cursor_outlasts_a_dead_letter_whose_last_attempts_never_reached_it():
    """A page fails, the retries crash before the flow starts, and the redrive comes 60 days later."""
    verdict = judge(case_of(50255))
    assert not verdict.violations, report(verdict)
    assert {"answer lost", "crash before", "late redrive"} <= set(verdict.reached())
