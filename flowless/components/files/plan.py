"""Checks and grants for the `file` connector, its source and its blocks."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any

from flowless.components.core.markup_plan import interpolated
from flowless.components.files.file_write import MEDIA_TYPES, format_of
from flowless.components.files.globs import fixed_folder, matches
from flowless.components.files.raw_reads import check_raw_reads
from flowless.components.files.stores import checked_path, split_root
from flowless.components.files.version1 import PLACES
from flowless.components.files.watched_buckets import check_watched_bucket
from flowless.plugin import FlowError
from flowless.plugin.content import content_type_of
from flowless.plugin.formats import unpacked_name, write_json_lines, write_lines, write_rows, write_xml
from flowless.plugin.planning import (
    DEFAULT_LISTENERS,
    Site,
    Use,
    check_format_settings,
    delivery_policy,
    in_stack,
    invocations_within,
    parse,
    plan_layout,
    syntax,
)

_READING_SECONDS = 270
"""How long one invocation goes on starting runs."""
_WRITERS = {"csv": write_rows, "jsonl": write_json_lines, "lines": write_lines, "xml": write_xml}
# S3 copies an object's tags with it, and a large object in parts.
_TO_MOVE_FROM = ["s3:GetObject", "s3:GetObjectTagging", "s3:DeleteObject"]
_TO_MOVE_TO = ["s3:GetObject", "s3:PutObject", "s3:PutObjectTagging", "s3:AbortMultipartUpload"]


def plan_connector(site: Site) -> None:
    root, owner = site.settings.root, site.settings.account
    bucket, prefix = split_root(root)
    if "://" not in root:
        reason = (
            'a deployed "root" must be s3://bucket/prefix; "localRoot" can keep this folder for local runs'
        )
        site.needs.local_only.append((site.position("root"), reason))
        if not (site.settings.local_root or (site.service.files.root / root).is_dir()) and os.path.isdir(
            root
        ):
            site.warn(f'"{root}" is taken from the service\'s folder, not from the working directory', "root")
    elif not re.fullmatch(r"([a-z0-9.-]|\{account\}|\{region\}){3,63}", bucket):
        site.problem('"root" must be a folder, or s3://bucket/prefix with a bucket\'s name', "root")
    elif re.search(r"[*?${}\\]|(^|/)\.{0,2}/", prefix):
        site.problem("the prefix must be plain folder names, without * ? $ { } or ..", "root")
    if bucket and not site.settings.create_dirs:
        site.problem("S3 has no folders that could be missing; remove this", "createDirs")
    if owner and not re.fullmatch(r"\d{12}", owner):
        site.problem('"account" must be an id of 12 digits', "account")


def plan_read(site: Site) -> None:
    settings = site.settings
    format, encoding = settings.format, settings.encoding
    if settings.result_var or (settings.content_type and format == "whole"):
        encoding = encoding or "text"
    if encoding and format != "whole":
        site.problem(
            '"format" cannot be used with "encoding" or "resultVar"; "as" takes any format', "format"
        )
    elif settings.content_type and format not in ("whole", "bytes"):
        site.problem(f'"format: {format}" gives no raw content that could have a type', "contentType")
    if settings.result_var and settings.as_:
        site.problem('give "as" or "resultVar", not both', "resultVar")
    site.check_variable(settings.result_var, "resultVar")
    if encoding:
        format = "text" if encoding == "text" else "bytes"
    elif format == "whole" and not settings.as_:
        check_raw_reads(site, _fixed_ends(site, "path")[1])
    site.provide(layout=plan_layout(site, format, settings), encoding=encoding)
    _grant(site, ["s3:GetObject"], _keys_of(site, "path"))
    site.count_calls("s3:GetObject")
    _grant_listing(site)


def plan_list(site: Site) -> None:
    _check_pattern(site)
    _grant_listing(site)
    site.count_calls("s3:ListObjectsV2")


def plan_move(site: Site) -> None:
    _grant(site, _TO_MOVE_FROM, _keys_of(site, "path"))
    _grant(site, _TO_MOVE_TO, _keys_of(site, "to"))
    _grant_listing(site)
    _check_not_watched(site, "to")
    for operation in ("HeadObject", "CopyObject", "DeleteObject"):
        site.count_calls(f"s3:{operation}")


def plan_write(site: Site) -> None:
    _grant(site, ["s3:PutObject"], _keys_of(site, "path"))
    site.count_calls("s3:PutObject")
    settings = site.settings
    named_type = content_type_of(unpacked_name(_fixed_ends(site, "path")[1].replace(".", "x.")))
    given_type = site.known(settings.content_type)
    known_type = settings.content_type or named_type or MEDIA_TYPES.get(settings.format, "")
    site.check_variable(settings.result_var, "resultVar")
    if settings.encoding == "base64":
        if settings.format or settings.charset:
            site.problem('decoded bytes are written as they are, with no "format" or "charset"', "encoding")
    elif built := interpolated(site, settings.content, known_type):
        built.given["content_type"] = ""
        site.provide(content=None, built=built)
    if settings.format:
        formats = {settings.format}
    elif named_type and given_type is not None:
        formats = {format_of(named_type), format_of(given_type)}
    else:
        formats = {"csv", "jsonl", "xml"}
    site.provide(writers={name: writer for name, writer in _WRITERS.items() if name in formats})
    check_format_settings(site, "csv" if "csv" in formats else settings.format or "json", settings)
    try:
        "".encode(settings.charset or "utf-8")
    except LookupError:
        site.problem(f'unknown charset "{settings.charset}"; try windows-1252 or utf-8-sig', "charset")
    _check_not_watched(site, "path")


def _check_not_watched(site: Site, key: str) -> None:
    source = site.function.flow.source
    if source and source.type == "file" and source.settings.is_valid and _may_be_watched(site, source, key):
        site.problem(
            f'flow "{site.function.name}" watches "{source.settings.pattern}" here, and would read what it '
            f'writes for ever; write to another root, or start "{key}" with a folder that is not watched',
            key,
        )


def plan_source(site: Site) -> None:
    settings, function = site.settings, site.function
    layout = plan_layout(site, settings.format, settings)
    site.provide(layout=layout)
    if "batch_size" in settings.given and layout.given["reader"].is_document:
        site.problem(
            '"batchSize" needs format: lines, csv, jsonl or xlsx, or xml with a recordPath', "batchSize"
        )
    _check_pattern(site)
    if settings.move_to:
        _plan_moving(site)
    site.needs.timeout = settings.timeout + _READING_SECONDS
    if "timeout" in settings.given and settings.timeout > function.timeout:
        site.problem(f'"timeout" is longer than the function\'s own limit of {function.timeout}s', "timeout")
    if site.flow.entry.workers == 1:
        # S3's events come in no order, and a long file goes back into the queue between invocations.
        site.problems.add(
            site.flow.entry.at("workers"),
            'a file source cannot take one file at a time; remove "workers: 1", or pass the records '
            "with queue-dispatch to a flow that has it",
        )
    queue = site.needs.queues.own_queue(site)
    queue.listeners = site.flow.entry.workers or DEFAULT_LISTENERS
    # Its messages are whole files, which would share the invocation's memory.
    queue.concurrency = 1
    if site.flow.entry.workers and settings.concurrency > 1:
        queue.listeners = invocations_within(site, site.flow.entry.workers, settings.concurrency)
    site.needs.state.use_table(PLACES, "UpdateItem")
    # A run is a record, which bears its share of S3's event, the file's task and its reading.
    site.usage.tasks = lambda records: 2 / records
    for operation in ("sqs:SendMessageBatch", "s3:GetObject"):
        site.count_calls(operation, lambda records: 1 / records)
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


def _plan_moving(site: Site) -> None:
    pattern, target = site.settings.pattern, site.settings.move_to.removesuffix("/") + "/"
    watched = fixed_folder(pattern)
    if re.search(r"[*?${}\\\x00-\x1f]|(^|/)\.{0,2}/", target):
        site.problem('"moveTo" is a folder under the connector\'s root, such as done/', "moveTo")
    elif target == watched or (
        "**" in pattern and (target.startswith(watched) or watched.startswith(target))
    ):
        text = f'"{pattern}" would match the moved files again; watch one folder, and move to another'
        site.problem(text, "moveTo")
    site.provide(move_to=target)
    _grant(site, _TO_MOVE_FROM, f"{watched}*")
    _grant(site, _TO_MOVE_TO, f"{target}*")


def _check_pattern(site: Site) -> None:
    if re.search(r"[\[\]{}\\$]|(^|/)\.{0,2}/|/$", site.settings.pattern):
        site.problem('"pattern" is a path from the root, whose wildcards are *, ** and ?', "pattern")


def _grant(site: Site, actions: list[str], keys: str) -> None:
    bucket, prefix = split_root(site.settings.connector.settings.root)
    if bucket:
        site.grant(actions, [in_stack(f"arn:{{partition}}:s3:::{bucket}/{prefix}{keys}")])


def _grant_listing(site: Site) -> None:
    """Without it, S3 answers 403 for a file that is not there."""
    if bucket := split_root(site.settings.connector.settings.root)[0]:
        site.grant(["s3:ListBucket"], [in_stack(f"arn:{{partition}}:s3:::{bucket}")])


def _keys_of(site: Site, key: str) -> str:
    """The keys that the block's path can be, for IAM."""
    path = site.settings[key]
    if path.is_constant and isinstance(path.constant, str):
        try:
            is_folder = not split_root(site.settings.connector.settings.root)[0]
            checked_path(path.constant.removesuffix("/") if key == "to" else path.constant, is_folder)
        except FlowError as error:
            site.problem(error.text, key)
    start, _ = _fixed_ends(site, key)
    return re.match(r"([\w=-]+/)*", start)[0] + "*"  # type: ignore[index]


def _fixed_ends(site: Site, key: str) -> tuple[str, str]:
    """The text with which the block's path is sure to start, and to end."""
    path = site.settings[key]
    if path.is_constant:
        return str(path.constant), str(path.constant)
    tree = parse(path.source, placeholders=True)
    return _literal_end(tree, 0), _literal_end(tree, -1)


def _literal_end(node: syntax.Node, side: int) -> str:
    while isinstance(node, syntax.Operation) and node.operator == "+":
        node = node.operands[side]
    return node.value if isinstance(node, syntax.Literal) and isinstance(node.value, str) else ""


def _may_be_watched(site: Site, source: Use, key: str) -> bool:
    pattern = source.settings.pattern
    watched, written = (_place(site, use.settings.connector.settings.root) for use in (source, site.use))
    start, end = _fixed_ends(site, key)
    if ".." in start.split("/"):
        start = posixpath.normpath(start + "x").removesuffix("x")
    start = written + re.sub(r"(?<![^/])\./", "", start)
    if end.endswith("/"):
        # A file that is moved to a folder keeps its name.
        end = ""
    elif site.settings[key].is_constant:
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
