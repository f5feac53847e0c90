from __future__ import annotations

import marshal
from types import CoroutineType

from flowless.plugin import (
    INTERMITTENT,
    LOGICAL,
    Expr,
    FlowError,
    Host,
    Message,
    Setting,
    Step,
    block,
    from_json,
    to_json,
)
from flowless.plugin.content import deliver
from flowless.plugin.project import project_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

_MARSHAL_WITHOUT_REFERENCES = 2


@block("python", plan="flowless.components.python.plan:plan", concurrent=False)
def python(
    host: Host,
    function: Annotated[str, Setting(fixed=True)],
    args: dict[str, Expr] | None = None,
    as_: str = "",
    include: Annotated[list[str] | None, Setting(fixed=True)] = None,
    top_names: Annotated[Any, Setting(planned=True)] = (),
) -> Step:
    """Call a function of the project. What it returns must be JSON, and replaces the body.

    ```yaml
    - {type: python, function: pricing.quote}    # pricing.py has: def quote(body)
    - {type: python, function: lib.tax.rate, args: {country: body.country}, as: rate}
    ```

    The function may be plain or `async`. It gets copies of its arguments, so it may change them freely. A
    `Decimal` or a `datetime` in its result fails the block. A number with more digits than a double holds
    arrives as a subclass of `float`: return it to keep the digits, or read them with `Decimal(str(x))`.
    `validate` checks the function's name and arguments without running it.

    An exception fails the block, with its file and line. The failure is intermittent if a `ConnectionError`,
    a `TimeoutError` or AWS throttling caused it. To choose the kind yourself, raise
    `flowless.plugin.FlowError(text, kind="intermittent")`.

    The service's `env` is not in `os.environ`, so pass what the code needs, as in `args: {key: env.API_KEY}`.
    The code gets no grant beyond `aws.permissions`. In a local run, its boto3 clients call moto.

    `import helpers` and `from . import helpers` both find modules in the service's folder. The bundle holds
    the modules that import statements reach. For a computed name, use `import_module("." + name,
    __package__)` and `include`. Hidden files, env files and virtual environments are never bundled.

    The bundle also holds the libraries in `requirements.txt` that those modules import, and any listed
    library that one of them declares as optional, such as a database driver. Install the libraries before you
    build, since their files show which module each one provides.

    Where a source or a `foreach` has `concurrency`, the function is called on several threads at once. At its
    timeout it gets an exception. If it is blocked in a call then, the message fails on time, and the function
    gets the exception when that call returns.

    function: Its module and name, from the service's folder: `pricing.quote`, `lib.tax.rate`.
    args: Its keyword arguments. Without them, it is called with the body.
    as: A variable for the result, which leaves the body as it is.
    include: Other files to bundle, such as `data/*.csv`. Open them from `Path(__file__).parent`, not from the
        working directory.
    """
    project = project_of(host)
    project.top_names.update(top_names)
    module, _, name = function.rpartition(".")

    def load() -> Callable[..., Any]:
        return getattr(project.load(module), name)  # type: ignore[no-any-return]

    target: Callable[..., Any] | None = None

    def run(message: Message) -> None:
        nonlocal target
        given = {key: arg(message) for key, arg in args.items()} if args is not None else message.body
        given = _copy(given)
        try:
            target = target or load()
            result = target(given) if args is None else target(**given)
            if isinstance(result, CoroutineType):
                import asyncio

                result = asyncio.run(result)
        except FlowError:
            raise
        except (Exception, SystemExit) as error:
            kind = INTERMITTENT if _may_pass(error) else LOGICAL
            place = project.place_of(error) or function
            raise FlowError(f"{place}: {type(error).__name__}: {error}", kind=kind) from error
        try:
            # Also a copy: the function may keep what it returned, and change it later.
            result = from_json(to_json(result))
        except (TypeError, ValueError) as error:
            raise FlowError(f"{function} did not return JSON: {_fault(result, 'result') or error}") from None
        deliver(message, as_, result)

    if not host.local:
        # Imports belong in Lambda's start-up. One that fails there fails the run, with its place.
        try:  # noqa: SIM105
            target = load()
        except (Exception, SystemExit):
            pass
    return run


def _copy(value: Any) -> Any:
    try:
        return marshal.loads(marshal.dumps(value, _MARSHAL_WITHOUT_REFERENCES))
    except ValueError:
        # marshal refuses a subclass of float.
        if isinstance(value, dict):
            return {key: _copy(item) for key, item in value.items()}
        return list(map(_copy, value)) if isinstance(value, list) else value


def _may_pass(error: BaseException | None) -> bool:
    """HTTP libraries wrap the socket's error in their own, so its causes count too."""
    for _ in range(8):
        if error is None:
            break
        if isinstance(error, ConnectionError | TimeoutError):
            return True
        if any(base.__module__.startswith("botocore") for base in type(error).__mro__):
            from flowless.plugin.aws import flow_error

            return flow_error(error).kind == INTERMITTENT
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return False


def _fault(value: Any, path: str, depth: int = 0) -> str:
    """Where the first value that JSON cannot hold is."""
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        faults = (_fault(member, f"{path}[{key!r}]", depth + 1) for key, member in members)
        return next(filter(None, faults), "") if depth < 32 else f"{path[:40]}… is nested too deeply"
    if isinstance(value, float):
        return "" if value - value == 0 else f"{path} is {value}"
    return "" if value is None or isinstance(value, str | int) else f"{path} is a {type(value).__name__}"
