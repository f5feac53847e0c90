"""Checks and grants for the `file` connector, its source and its blocks."""

from __future__ import annotations

import codecs
import os
import re
from typing import Any

from flowless.components.core.markup_plan import interpolated
from flowless.components.files.globs import fixed_folder, matches
from flowless.components.files.stores import checked_path, split_root
from flowless.components.files.version1 import PLACES
from flowless.components.files.watched_buckets import check_watched_bucket
from flowless.plugin import FlowError
from flowless.plugin.content import content_type_of
from flowless.plugin.planning import DEFAULT_LISTENERS, Site, Use, delivery_policy, in_stack, parse, syntax

_READING_SECONDS = 270
"""How long one invocation goes on starting runs."""
_SETTINGS_FOR = {
    "skip_lines": ("skipLines", "lines", "csv", "jsonl"),
    "batch_size": ("batchSize", "lines", "csv", "jsonl"),
    "delimiter": ("delimiter", "csv"),
    "totals_row": ("totalsRow", "csv"),
    "columns": ("columns", "csv"),
}


def plan_connector(site: Site) -> None:
    root, owner = site.settings.root, site.settings.account
    bucket, prefix = split_root(root)
    if "://" not in root:
        reason = (
            'a deployed "root" must be s3://bucket/prefix; "localRoot" can keep this folder for local runs'
        )
        site.needs.local_only.append((site.position("root"), reason))
    elif not re.fullmatch(r"([a-z0-9.-]|\{account\}|\{region\}){3,63}", bucket):
        site.problem('"root" must be a folder, or s3://bucket/prefix with a bucket\'s name', "root")
    elif re.search(r"[*?${}\\]|(^|/)\.{0,2}/", prefix):
        site.problem("the prefix must be plain folder names, without * ? $ { } or ..", "root")
    if owner and not re.fullmatch(r"\d{12}", owner):
        site.problem('"account" must be an id of 12 digits', "account")


def plan_read(site: Site) -> None:
    _check_layout(site)
    _grant(site, ["s3:GetObject"], _keys_of(site))
    _grant_listing(site)


def plan_write(site: Site) -> None:
    _grant(site, ["s3:PutObject"], _keys_of(site))
    settings = site.settings
    known_type = settings.content_type or content_type_of(settings.path.source.rstrip("\"' "))
    if built := interpolated(site, settings.content, known_type):
        site.provide(content=None, built=built)
    source = site.function.flow.source
    if source and source.type == "file" and source.settings.is_valid and _may_be_watched(site, source):
        site.problem(
            f'flow "{site.function.name}" watches "{source.settings.pattern}" here, and would read what it '
            'writes for ever; write to another root, or start "path" with a folder that is not watched',
            "path",
        )


def plan_source(site: Site) -> None:
    settings, function = site.settings, site.function
    _check_layout(site)
    if re.search(r"[\[\]{}\\$]|(^|/)\.{0,2}/|/$", settings.pattern):
        site.problem('"pattern" is a path from the root, whose wildcards are *, ** and ?', "pattern")
    site.needs.timeout = settings.timeout + _READING_SECONDS
    if "timeout" in settings.given and settings.timeout > function.timeout:
        site.problem(f'"timeout" is longer than the function\'s own limit of {function.timeout}s', "timeout")
    if site.flow.entry.workers == 1:
        # S3's events come in no order, and a long file goes back into the queue between its turns.
        site.problems.add(
            site.flow.entry.at("workers"),
            'a file source cannot take one file at a time; remove "workers: 1", or pass the records '
            "with queue-dispatch to a flow that has it",
        )
    queue = site.needs.queues.own_queue(site)
    queue.listeners = site.flow.entry.workers or DEFAULT_LISTENERS
    site.needs.state.use_table(PLACES, "UpdateItem")
    folder = fixed_folder(settings.pattern)
    _grant(site, ["s3:GetObject", "s3:GetObjectVersion"], f"{folder}*")
    _grant_listing(site)
    site.before_deploy(check_watched_bucket)

    bucket, prefix = split_root(settings.connector.settings.root)
    detail: dict[str, Any] = {"bucket": {"name": [in_stack(bucket)]}}
    if prefix + folder:
        detail["object"] = {"key": [{"prefix": prefix + folder}]}
    queue_arn = {"Fn::GetAtt": [queue.logical_id, "Arn"]}
    events = {"source": ["aws.s3"], "detail-type": ["Object Created"], "detail": detail}
    rule = site.resource(
        "FileRule",
        "AWS::Events::Rule",
        {"EventPattern": events, "Targets": [{"Id": "flow", "Arn": queue_arn}]},
    )
    policy = delivery_policy("events", {"Fn::GetAtt": [rule, "Arn"]}, queue_arn)
    site.resource(
        "FileRulePolicy",
        "AWS::SQS::QueuePolicy",
        {"Queues": [{"Ref": queue.logical_id}], "PolicyDocument": policy},
    )


def _check_layout(site: Site) -> None:
    settings = site.settings
    for name, (key, *formats) in _SETTINGS_FOR.items():
        if name in settings.given and settings.format not in formats:
            site.problem(f'"{key}" needs format: {" or ".join(formats)}', key)
    try:
        if (
            "a\n".encode(settings.charset or "utf-8") != b"a\n"
            and "utf" not in codecs.lookup(settings.charset).name
        ):
            site.problem("only charsets that extend ASCII, and UTF-16 and UTF-32, can be read", "charset")
    except LookupError:
        site.problem(f'unknown charset "{settings.charset}"; try windows-1252 or shift_jis', "charset")
    if settings.delimiter in ('"', "\n", "\r", " "):
        site.problem('"delimiter" cannot be a quote, a space or a line break', "delimiter")
    columns = settings.columns or []
    if len(set(columns)) < len(columns):
        site.problem('"columns" holds a name twice', "columns")


def _grant(site: Site, actions: list[str], keys: str) -> None:
    bucket, prefix = split_root(site.settings.connector.settings.root)
    if bucket:
        site.grant(actions, [in_stack(f"arn:{{partition}}:s3:::{bucket}/{prefix}{keys}")])


def _grant_listing(site: Site) -> None:
    """Without it, S3 answers 403 for a file that is not there."""
    if bucket := split_root(site.settings.connector.settings.root)[0]:
        site.grant(["s3:ListBucket"], [in_stack(f"arn:{{partition}}:s3:::{bucket}")])


def _keys_of(site: Site) -> str:
    """The keys that the block's path can be, for IAM."""
    path = site.settings.path
    if path.is_constant and isinstance(path.constant, str):
        try:
            checked_path(path.constant)
        except FlowError as error:
            site.problem(error.text, "path")
    start, _ = _fixed_ends(site)
    return re.match(r"([\w=-]+/)*", start)[0] + "*"  # type: ignore[index]


def _fixed_ends(site: Site) -> tuple[str, str]:
    """The text with which the block's path is sure to start, and to end."""
    path = site.settings.path
    if path.is_constant:
        return str(path.constant), str(path.constant)
    tree = parse(path.source, placeholders=True)
    return _literal_end(tree, 0), _literal_end(tree, -1)


def _literal_end(node: syntax.Node, side: int) -> str:
    while isinstance(node, syntax.Operation) and node.operator == "+":
        node = node.operands[side]
    return node.value if isinstance(node, syntax.Literal) and isinstance(node.value, str) else ""


def _may_be_watched(site: Site, source: Use) -> bool:
    pattern = source.settings.pattern
    watched, written = (_place(site, use.settings.connector.settings.root) for use in (source, site.use))
    start, end = _fixed_ends(site)
    start = written + re.sub(r"(?<![^/])\./", "", start)
    if site.settings.path.is_constant:
        return start.startswith(watched) and matches(pattern, start.removeprefix(watched))
    folder = watched + fixed_folder(pattern)
    if not (start.startswith(folder) or folder.startswith(start)):
        return False
    if "**" not in pattern and start.count("/") > (watched + pattern).count("/"):
        return False
    end, ending = end.lower(), re.split(r"\*\*/|[*?]", pattern)[-1].lower()
    return end.endswith(ending) or ending.endswith(end)


def _place(site: Site, root: str) -> str:
    if root.startswith("s3://"):
        return "s3://{}/{}".format(*split_root(root))
    return os.path.realpath(site.service.files.root / root).replace(os.sep, "/") + "/"
