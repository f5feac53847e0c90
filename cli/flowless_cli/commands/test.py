"""The service is the suite's folder, or the one above it if that has no flow files. Where a folder's files
are not one valid service, a suite that you name tests its own flow file alone. The exit status is 0 if
every case passed or was skipped, 1 if a check failed, and 2 if a suite is malformed or a case could not
run.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowless.language.problems import UserError
from flowless.runtime.values import dumps
from flowless_cli import options
from flowless_cli.files import write_file
from flowless_cli.output import print_failure, print_json, say

if TYPE_CHECKING:
    from flowless.local.testing.results import Results


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a folder of suites, one suite, or a flow file `x.yaml`, whose suite is `x_test.yaml` "
        "(default: .)",
    )
    add("--config", type=Path, metavar="PATH", help="the service to test, if not the one beside the suites")
    add("--stage", default="dev", help="the stage whose settings and env apply (default: dev)")
    options.add_with(parser)
    options.add_log_level(parser)
    add(
        "--env-file",
        type=Path,
        metavar="FILE",
        help="env values that outrank the shell's; a suite's `env` outranks both",
    )
    add("--case", action="append", default=[], metavar="NAME", help="run only this case; repeatable")
    add(
        "--parallel",
        type=int,
        default=1,
        metavar="N",
        help="run N cases at once, which helps only those that wait for the network (default: 1)",
    )
    add("--fail-fast", action="store_true", help="stop at the first case that does not pass")
    add(
        "--coverage",
        action="store_true",
        help="list the flows, blocks and branches that no case reached, and the blocks that were only ever "
        "mocked",
    )
    add("--junit", type=Path, metavar="FILE", help="write a JUnit XML report")
    add(
        "--report-json",
        type=Path,
        metavar="FILE",
        help="write a JSON report: `{wallMs, totals, suites: [{path, config, flow, elapsedMs, cases}]}`, "
        "in which a case has `name`, `status`, `elapsedMs`, `summary`, `failures`, `reproduce` and "
        "`outcome`",
    )
    add("-v", "--verbose", action="store_true", help="list every case, with its log")
    options.add_json(parser, "print the JSON report")


def run(args: argparse.Namespace) -> int:
    from flowless.local.testing import reports
    from flowless.local.testing.results import Results

    if args.parallel < 0:
        args.usage_error("--parallel must not be negative")
    try:
        results = _test(args)
    except UserError as error:
        print_failure(error, args.json)
        # An earlier run's reports must not stand for this one.
        results = Results(error=str(error))
    try:
        if args.junit:
            write_file(args.junit, reports.junit_report(results))
        if args.report_json:
            write_file(args.report_json, dumps(reports.json_report(results), indent=2) + "\n")
    except UserError as error:
        print_failure(error, as_json=False)
        return 2
    return results.exit_status


def _test(args: argparse.Namespace) -> Results:
    from flowless.local.testing import reports
    from flowless.local.testing.plan import Options, make_plan
    from flowless.local.testing.printed import capturing
    from flowless.local.testing.runner import run_plan

    chosen = Options(
        paths=args.paths,
        config=args.config,
        stage=args.stage,
        alongside=[Path(path) for path in args.alongside],
        env_file=args.env_file,
        names=args.case,
        parallel=args.parallel or 1,
        fail_fast=args.fail_fast,
        coverage=args.coverage,
    )
    show = say if args.json else partial(print, file=sys.stdout)
    with capturing():
        plan = make_plan(chosen)
        for notice in plan.notices:
            say(str(notice))
        results = run_plan(plan, chosen, reports.CaseLines(show, args.verbose))
    for coverage in results.coverage:
        show("\n".join(reports.coverage_lines(coverage)))
    show(reports.totals_text(results))
    if args.json:
        print_json(reports.json_report(results))
    return results
