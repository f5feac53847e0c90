from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowless.language.problems import did_you_mean
from flowless.local.json_copy import with_sorted_data
from flowless.runtime import direct
from flowless.runtime.values import to_json
from flowless_cli import options
from flowless_cli.files import write_file
from flowless_cli.output import print_json, say
from flowless_cli.piped import has_piped_input

if TYPE_CHECKING:
    from flowless.compiler.service import Service
    from flowless.local.debug.probes import Probes

_LOCAL_ONLY = {
    "alongside": "--with",
    "env": "--env",
    "env_file": "--env-file",
    "storage_dir": "--storage-dir",
    "no_deliver": "--no-deliver",
    "events": "--events",
    "break_at": "--break-at",
    "spies": "--spies",
    "mocks": "--mocks",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    add = parser.add_argument
    add("--flow", required=True, help="the flow to run")
    add("--data", metavar="JSON", help="the body: JSON, @file or -; by default, what is piped in")
    add("--content-type", metavar="MIME", help="take the body as raw text of this type")
    add("--vars", type=options.object_argument, metavar="JSON", help="the variables: JSON or @file")
    add("--timeout", type=options.duration_argument, metavar="DURATION", help="the deadline (default: 30s)")
    options.add_json(parser)
    options.add_with(parser)

    add = parser.add_argument_group("local runs").add_argument
    add("--env", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="repeatable")
    add("--env-file", type=Path, metavar="FILE", help="values that outrank the shell's")
    add("--storage-dir", type=Path, metavar="DIR", help="keep objects, caches and dedupe keys here")
    add("--no-deliver", action="store_true", help="do not run the flows that it dispatches to")
    add("--events", type=Path, metavar="FILE", help="write the process events, as JSON lines")

    add = parser.add_argument_group("debugging").add_argument
    add("--break-at", metavar="ADDRESS", help="stop just after this block first runs")
    add(
        "--spies",
        type=_addresses,
        action="extend",
        metavar="A,B",
        help="record each crossing of these blocks",
    )
    add("--mocks", type=options.object_argument, metavar="JSON", help="mocks by address: JSON or @file")
    add("--run-debug-config", type=Path, metavar="FILE", help="YAML with input, breakAt, spies and mocks")
    add("--envelope", action="store_true", help="print the outcome as an envelope, and exit with 0")
    add("--envelope-out", type=Path, metavar="FILE", help="write that envelope to a file")

    remote = parser.add_argument_group("deployed functions")
    remote.add_argument("--remote", action="store_true", help="call the function on AWS")
    options.add_aws(remote)  # type: ignore[arg-type]


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def _addresses(text: str) -> list[str]:
    return [address.strip() for address in text.split(",") if address.strip()]


def run(args: argparse.Namespace) -> int:
    if args.timeout is not None and args.timeout <= 0:
        args.usage_error("--timeout must be above zero")
    request, mocks = _read_input(args)
    more: dict[str, Any] = {}
    if args.remote:
        outcome = _run_remotely(args, request)
    else:
        outcome, more = _run_here(args, request, mocks)
    outcome, more = with_sorted_data(outcome), with_sorted_data(more) if args.json else {}
    if args.envelope_out:
        write_file(args.envelope_out, to_json({**outcome, **more}) + "\n")
    elif args.envelope or args.break_at or args.spies:
        print_json({**outcome, **more})
    elif "error" in outcome:
        say(f'error: flow "{args.flow}" failed: {outcome["error"]}')
        if args.json:
            print_json({"ok": False, **outcome, **more})
        return 1
    elif args.json or "result" in outcome:
        print_json({**outcome.get("result", outcome), **more})
    return 0


def _read_input(args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The request and the mocks. A flag replaces its section of the debug config."""
    body, vars, content_type, mocks = None, args.vars, args.content_type, {}
    if args.run_debug_config or args.mocks:
        from flowless.local.debug.config import DebugConfig, mocks_from, read_debug_config

        config = read_debug_config(args.run_debug_config) if args.run_debug_config else DebugConfig()
        if args.data is None:
            body, content_type = config.input.body, content_type or config.input.content_type
        vars = config.input.vars if vars is None else vars
        mocks = config.mocks if args.mocks is None else mocks_from(args.mocks)
        args.break_at = config.break_at if args.break_at is None else args.break_at
        args.spies = config.spies if args.spies is None else args.spies
    if args.remote:
        for name, flag in _LOCAL_ONLY.items():
            if mocks if name == "mocks" else getattr(args, name):
                args.usage_error(f"{flag} works on local runs, so not with --remote")
    elif args.profile or args.region:
        args.usage_error("--profile and --region need --remote")
    if args.data is not None or (body is None and has_piped_input()):
        body = _read_body(args, raw=bool(content_type))
    if content_type and not isinstance(body, str):
        body = "" if body is None else to_json(body)
    return direct.request(body, vars, content_type, args.timeout), mocks


def _read_body(args: argparse.Namespace, raw: bool) -> Any:
    given = "-" if args.data is None else args.data
    is_file = given.startswith("@")
    try:
        text = options.text_argument(given)
        if is_file and not raw and not text.strip():
            raise argparse.ArgumentTypeError("the file is empty")
        return text if raw else options.parse_json(text)
    except argparse.ArgumentTypeError as error:
        source = "standard input" if given == "-" else f"--data {given}" if is_file else "--data"
        args.usage_error(f"{source}: {error}")


def _run_remotely(args: argparse.Namespace, request: dict[str, Any]) -> dict[str, Any]:
    from flowless.aws.account import Account
    from flowless.aws.remote import invoke_remote
    from flowless.local.service import function_named

    service = options.compiled(args, "inspect")
    function_named(args.flow, service)
    account = Account.for_stage(service.files, args.profile, args.region)
    outcome: dict[str, Any] = invoke_remote(account, service, args.flow, request)
    return outcome


def _run_here(
    args: argparse.Namespace, request: dict[str, Any], mocks: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The envelope, and what `--json` adds to it."""
    from flowless.local.debug.journey import journey_json, journey_lines
    from flowless.local.log_lines import log_text, printable
    from flowless.local.service import DEFAULT_TIMEOUT, LocalService, outcome_of

    services = _compile(args)
    probes = _probes(args, services, mocks)
    for path in filter(None, (args.events, args.envelope_out)):
        write_file(path, "")
    with ExitStack() as stack:
        service = stack.enter_context(LocalService(services[0], services[1:], probes))
        function, world = service.function(args.flow), service.world
        world.deliver = not args.no_deliver
        if sys.stderr.isatty():
            world.write_log = lambda line: say(printable(log_text(line)))
        if args.storage_dir:
            from flowless.local.debug.storage import stored_in

            stack.enter_context(stored_in(args.storage_dir, world))
        result = service.run(function, request, args.timeout or DEFAULT_TIMEOUT)
        letters = world.dead_letters()
        for line in journey_lines(result, world, letters):
            say(printable(line))
    if args.events:
        write_file(args.events, "".join(f"{to_json(event)}\n" for event in result.events))
    outcome = outcome_of(result.run)
    return probes.envelope(outcome) if probes else outcome, journey_json(result, letters)


def _compile(args: argparse.Namespace) -> list[Service]:
    from flowless.compiler.compile import compile_service
    from flowless.language.env import read_env_file

    env = {**(read_env_file(args.env_file) if args.env_file else {}), **dict(args.env)}
    paths = (options.service_path(args), *args.alongside)
    services = [compile_service(path, args.stage, "run", env) for path in paths]
    for notice in (notice for service in services for notice in service.notices):
        say(str(notice))
    declared = [name for service in services for name in service.files.env.variables]
    for name, _ in args.env:
        if name not in declared:
            say(f'warning: env "{name}" is not declared, so it has no effect{did_you_mean(name, declared)}')
    return services


def _probes(args: argparse.Namespace, services: list[Service], mocks: dict[str, Any]) -> Probes | None:
    if not (mocks or args.spies or args.break_at):
        return None
    from flowless.local.debug.probes import Probes

    return Probes(services, mocks, args.spies or (), args.break_at)
