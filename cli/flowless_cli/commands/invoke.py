"""The flow runs without its source. Its resulting message goes to stdout, and nothing does if it drops the
message. Logs, a line for each further run and any dead letters go to stderr. The exit status is 1 if the
flow fails, but a failure behind a queue or after a long wait does not change it. Flows that pass on more than
100,000 messages are stopped, as a likely loop.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowless.local.json_copy import with_sorted_data
from flowless.runtime.values import to_json
from flowless_cli import options
from flowless_cli.files import write_file
from flowless_cli.output import print_json, say
from flowless_cli.piped import has_piped_input

if TYPE_CHECKING:
    from flowless.local.debug.config import DebugConfig
    from flowless.local.debug.letters import FetchedLetter

Json = dict[str, Any]

_LOCAL_ONLY = {
    "alongside": "--with",
    "env": "--env",
    "env_file": "--env-file",
    "storage_dir": "--storage-dir",
    "no_deliver": "--no-deliver",
    "signal": "--signal",
    "dead_letter": "--dead-letter",
    "save_case": "--save-case",
    "events": "--events",
    "log_level": "--log-level",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    add = parser.add_argument
    add("--flow", help="the flow to run (required)")
    add(
        "--data",
        metavar="JSON",
        help="the body: JSON, @file, or - for stdin (default: what is piped in within 3 seconds, or else "
        "null)",
    )
    add("--content-type", metavar="MIME", help="take the body as raw text of this type")
    add(
        "--vars",
        type=options.object_argument,
        metavar="JSON",
        help="the variables, which no source sets here: a JSON object or @file",
    )
    add(
        "--timeout",
        type=options.duration_argument,
        metavar="DURATION",
        help="the flow's deadline, which counts skipped waits too (default: 30s)",
    )
    options.add_json(
        parser,
        "also print JSON for a drop or a failure, and add `runs` and `deadLetters` where there are any",
    )
    options.add_with(parser)
    options.add_log_level(parser)

    add = parser.add_argument_group("local runs").add_argument
    add(
        "--env",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an env value that outranks all others; repeatable",
    )
    add("--env-file", type=Path, metavar="FILE", help="env values that outrank the shell's")
    add(
        "--storage-dir",
        type=Path,
        metavar="DIR",
        help="keep objects, caches and dedupe keys in this folder between commands",
    )
    add("--no-deliver", action="store_true", help="do not run the flows that it dispatches to")
    add(
        "--signal",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "KEY", "JSON"),
        help="have this signal ready for a `wait-for`, which would otherwise time out at once; repeatable",
    )
    add("--events", type=Path, metavar="FILE", help="write the process events of all the runs, as JSON lines")

    add = parser.add_argument_group("debugging").add_argument
    add(
        "--dead-letter",
        metavar="ID",
        help="run a copy of the deployed stage's dead letter with this id or event id; the letter stays",
    )
    add("--save-case", metavar="NAME", help="save the run as a test case, with its outside calls as mocks")
    add(
        "--break-at",
        metavar="ADDRESS",
        help="stop just after this block first passes a message on, and print the envelope with `reached`, "
        "`block` and `message`; other branches of a fork still finish",
    )
    add(
        "--spies",
        type=_addresses,
        action="extend",
        metavar="A,B",
        help="record what enters and leaves these blocks, and print the envelope with `spies: [{address, "
        "records}]`; a record has `seq`, `at`, `input`, and `output`, `dropped` or `error`",
    )
    add("--mocks", type=options.object_argument, metavar="JSON", help="mocks by address: JSON or @file")
    add(
        "--run-debug-config",
        type=Path,
        metavar="FILE",
        help="a YAML file with `input: {data, vars}`, `breakAt`, `spies` and `mocks`; an option replaces "
        "its section",
    )
    add(
        "--envelope",
        action="store_true",
        help="print the outcome as an envelope, which is `{result}`, `{dropped}` or `{error}`, and exit "
        "with 0 even if the flow fails",
    )
    add("--envelope-out", type=Path, metavar="FILE", help="write that envelope to a file")

    remote = parser.add_argument_group("deployed functions")
    remote.add_argument(
        "--remote",
        action="store_true",
        help="call the function on AWS; the options for local runs, mocks, spies and breakpoints are then "
        "refused",
    )
    options.add_aws(remote)  # type: ignore[arg-type]


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def _addresses(text: str) -> list[str]:
    return [address.strip() for address in text.split(",") if address.strip()]


def run(args: argparse.Namespace) -> int:
    config = _read_config(args)
    outcome, more = (_run_remotely(args, config), {}) if args.remote else _run_here(args, config)
    outcome, more = with_sorted_data(outcome), with_sorted_data(more) if args.json else {}
    if args.envelope_out:
        write_file(args.envelope_out, to_json({**outcome, **more}) + "\n")
    elif args.envelope or config.break_at or config.spies:
        print_json({**outcome, **more})
    elif "error" in outcome:
        say(f'error: flow "{args.flow}" failed: {outcome["error"]}')
        if args.json:
            print_json({"ok": False, **outcome, **more})
        return 1
    elif args.json or "result" in outcome:
        print_json({**outcome.get("result", outcome), **more})
    return 0


def _read_config(args: argparse.Namespace) -> DebugConfig:
    from flowless.local.debug.config import read_debug_config

    if args.flow is None and not args.dead_letter:
        flows = ", ".join(options.compiled(args, "inspect").functions)
        args.usage_error(f"--flow is required; the choices are {flows}")
    if args.timeout is not None and args.timeout <= 0:
        args.usage_error("--timeout must be above zero")
    config = read_debug_config(args.run_debug_config, args.break_at, args.spies, args.mocks)
    if args.remote:
        given = {flag: getattr(args, name) for name, flag in _LOCAL_ONLY.items()}
        given.update({"--break-at": config.break_at, "--spies": config.spies, "--mocks": config.mocks})
        for flag in filter(given.get, given):
            args.usage_error(f"{flag} works on local runs, so not with --remote")
    elif (args.profile or args.region) and not args.dead_letter:
        args.usage_error("--profile and --region need --remote or --dead-letter")
    if args.save_case is not None and config.break_at:
        args.usage_error("--save-case needs a whole run, so it does not go with --break-at")
    if args.dead_letter:
        for name in ("data", "vars", "content_type", "timeout"):
            if getattr(args, name) is not None:
                args.usage_error(f"a dead letter runs as it was sent, so not with --{name.replace('_', '-')}")
        return config
    body = config.input.body
    content_type = args.content_type or (config.input.content_type if args.data is None else None)
    if args.data is not None or (body is None and has_piped_input()):
        body = _read_body(args, raw=bool(content_type))
    return config.with_input(body, args.vars, content_type)


def _read_body(args: argparse.Namespace, raw: bool) -> Any:
    given = "-" if args.data is None else args.data
    is_file, hint = given.startswith("@"), ""
    try:
        text = options.text_argument(given)
        if is_file and not raw and not text.strip():
            raise argparse.ArgumentTypeError("the file is empty")
        hint = "" if text.lstrip().startswith(("{", "[")) else "; for other text, give its --content-type"
        return text if raw else options.parse_json(text)
    except argparse.ArgumentTypeError as error:
        source = "standard input" if given == "-" else f"--data {given}" if is_file else "--data"
        args.usage_error(f"{source}: {error}{hint}")


def _run_remotely(args: argparse.Namespace, config: DebugConfig) -> Json:
    from flowless.aws.account import Account
    from flowless.aws.remote import invoke_remote

    service = options.compiled(args, "inspect")
    service.function(args.flow)
    account = Account.for_stage(service.files, args.profile, args.region)
    return invoke_remote(account, service, args.flow, config.input.request(args.timeout))


def _fetch_letter(args: argparse.Namespace) -> FetchedLetter:
    """It stays in its queue. Without `--flow`, its own flow is the one to run."""
    from flowless.aws.operate import dlq
    from flowless.aws.operate.dlq_choice import Choice
    from flowless.aws.stack.outline import outline_in
    from flowless.aws.waiting import stores_of
    from flowless.language.problems import UserError
    from flowless.local.debug.letters import FetchedLetter
    from flowless.local.log_lines import printable
    from flowless.runtime.errors import FlowError
    from flowless_cli import operating

    stack = operating.deployed(args)
    with stack.account.explained():
        report = dlq.list_dead_letters(stack, Choice([args.flow] if args.flow else [], [args.dead_letter]))
        if report.failures:
            raise UserError("\n".join(report.failures))
        if len({letter.flow for letter in report.letters}) > 1:
            flows = ", ".join(sorted({letter.flow for letter in report.letters}))
            raise UserError(
                f"several flows have a dead letter of this event; choose one with --flow: {flows}"
            )
        letter, bucket = report.letters[-1], stores_of(stack).bucket
        try:
            objects = {key: bucket.get(key) for key in letter.objects} if bucket else {}
        except FlowError as error:
            raise UserError(f"cannot read the dead letter's data: {error}") from None
    args.flow = args.flow or letter.flow
    say(printable(f"in stage {args.stage}, it failed with: {letter.to_dict()['error']}"))
    return FetchedLetter(letter, outline_in(stack.template), objects)


def _run_here(args: argparse.Namespace, config: DebugConfig) -> tuple[Json, Json]:
    """The envelope, and what `--json` adds to it."""
    from flowless.local.debug.invoking import Options, invoke_here

    # A file that cannot be written should fail before the run, and an earlier run's must not stay.
    for path in filter(None, (args.events, args.envelope_out)):
        write_file(path, "")
    try:
        signals = [{"signal": it[0], "key": it[1], "value": options.parse_json(it[2])} for it in args.signal]
    except argparse.ArgumentTypeError as error:
        args.usage_error(f"--signal: {error}")
    letter = _fetch_letter(args) if args.dead_letter else None
    chosen = Options(
        paths=[options.service_path(args), *args.alongside],
        stage=args.stage,
        flow=args.flow,
        env=dict(args.env),
        env_file=args.env_file,
        storage_dir=args.storage_dir,
        deliver=not args.no_deliver,
        timeout=args.timeout,
        plain_logs=sys.stderr.isatty(),
        actions=[("signal", values) for values in signals],
        letter=letter,
        case_name=args.save_case,
    )
    report = invoke_here(chosen, config, say)
    if args.events:
        write_file(args.events, "".join(f"{to_json(event)}\n" for event in report.result.events))
    return report.envelope, report.journey
