from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.globs import fixed_folder
from flowless.components.files.intake import Intake
from flowless.plugin import Duration, FlowError, Host, Invocation, Setting, Trigger, source
from flowless.plugin.formats import MAX_WHOLE_BYTES, FileFormat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_HALF_A_MINUTE = Duration(30)


@source(
    "file",
    plan="flowless.components.files.plan:plan_source",
    driver="flowless.components.files.driver:drive",
    state="flowless.components.files.stored:FileState",
)
def file(
    host: Host,
    connector: Files,
    pattern: Annotated[str, Setting(fixed=True, least=1)] = "**",
    format: FileFormat = "whole",
    charset: Annotated[str, Setting(fixed=True)] = "",
    skip_lines: Annotated[int, Setting(least=0)] = 0,
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = "",
    quoting: bool | None = None,
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    totals_row: Annotated[Literal["fail", "skip", "keep"], Setting(fixed=True)] = "fail",
    sheet: str = "",
    record_path: Annotated[str, Setting(fixed=True)] = "",
    lists: Annotated[list[str] | None, Setting(fixed=True)] = None,
    entries: str = "",
    batch_size: Annotated[int, Setting(least=0, most=10_000)] = 0,
    concurrency: Annotated[int, Setting(fixed=True, least=1, most=100)] = 1,
    timeout: Annotated[Duration, Setting(fixed=True, least=0.1, most=600)] = _HALF_A_MINUTE,
    max_bytes: Annotated[int, Setting(least=1)] = MAX_WHOLE_BYTES,
    move_to: Annotated[str, Setting(fixed=True)] = "",
    layout: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each file that is written under a `file` connector's root, or for each of its records.

    It sets `vars.filePath` and, for a record, `vars.fileLine`. In a zip, `vars.fileEntry` is the entry's
    name. A file is streamed, in order, over as many invocations as it takes. A record whose run fails is
    retried or dead-lettered by itself, and the rest go on. The bucket must send its events to EventBridge.

    On AWS, the source reads only what is written after the deploy. Names that start with `.` or `~$` are
    ignored. A flow that could write a file which it watches fails validation, so start a computed path with a
    folder that is not watched, or end it with another extension. `workers: 1` is refused: to run one record
    at a time, dispatch the records to a flow that has it.

    A run is not told that its record is the last. For one result for each file, use `format: whole`, and read
    the rows with `file-read` and `path: vars.filePath`. One bad row then fails the whole file, and a
    `charset` goes on both the source and the block. [Guarantees](guarantees.md#files) covers crashes and bad
    files.

    pattern: Which files, from the root. `*` stays within a folder, and `**` does not. From its first wildcard
        on it ignores case, so `in/*.csv` takes `in/STOCK.CSV`.
    format: `whole` gives a `.json` file's value, and any other file as raw content. `bytes` gives binary
        content, `text` a string, and `json` and `xml` the document's value. The others have records: `lines`
        gives each line's text, `jsonl` its JSON, and `csv` and `xlsx` each row as a map. Blank lines are
        skipped. All but `whole` and `bytes` open a gzip or zip file.
    charset: The text's charset, such as `windows-1252`. The default is UTF-8 or UTF-16, and a byte order mark
        always decides.
    skipLines: How many lines to pass over first, such as a title above the header.
    delimiter: The character between the cells of a CSV file. By default, `,`, `;`, tab or `|` is detected, or
        read from a `sep=` line.
    quoting: With `false`, a quote is an ordinary character, as in many tab-separated files.
    columns: The names of the columns, for a table that has no header.
    totalsRow: What becomes of a row that holds only a label such as `Total`, and numbers. With `fail`, that
        row is an error.
    sheet: The name of the workbook's sheet. It is needed if several have rows.
    recordPath: Makes a record of each XML element whose path ends so, such as `orders/order`.
    lists: The XML elements that are lists even where there is only one.
    entries: Which files of a zip to read, such as `*.xml`. It is needed if they are of several kinds. The
        whole archive is checked for damage before the first record runs.
    batchSize: Makes the body a list of up to this many records. For large files, that is faster and cheaper.
    concurrency: How many of a file's records, or batches, run side by side. They then finish in any order. A
        stated `workers` still bounds the runs in flight.
    timeout: The time limit for one run.
    maxBytes: A larger document is dead-lettered. So is a compressed file of records that expands to more
        than this, and to more than 200 times its size.
    moveTo: A folder to which each file is moved once it has been read, such as `done/`. It takes the place of
        the folders that `pattern` starts with: with `in/**`, `in/acme/a.csv` becomes `done/acme/a.csv`. A run
        that goes on after the move can still read `vars.filePath`.
    """
    if move_to:
        watched = fixed_folder(pattern)
        connector.moved_path = lambda path: move_to + path.removeprefix(watched)
    Intake(host, connector, pattern, layout, batch_size, timeout, max_bytes, concurrency)

    def trigger(event: Any, invocation: Invocation) -> None:
        raise FlowError("a file source takes its events from its own queue")

    return trigger
