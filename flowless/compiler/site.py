"""What a definition's plan sees and can ask for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Protocol

from flowless.compiler import names
from flowless.compiler.needs import Grant, Needs
from flowless.compiler.needs.queues import DEFAULT_TIMEOUT
from flowless.compiler.needs.usage import STORE_CALLS, Calls, Count, Usage
from flowless.compiler.tree import Block, EnvSetting, FlowTree, Struct, Use
from flowless.language.problems import Position, Problems, unknown

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service


class Account(Protocol):
    """The AWS account that is about to be deployed to."""

    @property
    def id(self) -> str: ...
    @property
    def region(self) -> str: ...
    def client(self, service: str, region: str | None = None) -> Any: ...


@dataclass
class Site:
    """One use of a block, source or connector, in one function.

    A block of a flow that others call is planned once for each function that it runs in. Sources
    are planned first, so a block can read `function.needs.timeout` and every flow's routes and queues.
    """

    use: Use
    flow: FlowTree
    """The flow in which it is written."""
    function: Function
    problems: Problems

    @property
    def settings(self) -> Struct:
        return self.use.settings

    @property
    def block(self) -> Block:
        """The use, for the plan of a block."""
        assert isinstance(self.use, Block)
        return self.use

    @property
    def needs(self) -> Needs:
        return self.function.needs

    @property
    def service(self) -> Service:
        return self.function.service

    @property
    def is_top_level(self) -> bool:
        """Whether it stands directly in the `process` chain of the function's own flow."""
        return isinstance(self.use, Block) and self.use.parent is self.function.flow.process

    def known(self, value: Any) -> Any:
        """A setting's value as far as the build can tell: None if env decides it and has no value."""
        return value.known if isinstance(value, EnvSetting) else value

    def position(self, *keys: str | int) -> Position:
        return self.settings.position(*keys) if keys else self.use.at

    def problem(self, message: str, *keys: str | int) -> None:
        """Report a mistake at the setting with these YAML keys, or at the whole entry."""
        self.problems.add(self.position(*keys), message)

    def warn(self, message: str, *keys: str | int) -> None:
        self.problems.add(self.position(*keys), message, "warning")

    def check_variable(self, name: Any, *keys: str | int) -> None:
        """Refuse Octo's stop flag, which here is an ordinary variable that would stop nothing."""
        if self.known(name) == "__octoStop":
            self.problem('a variable cannot stop a flow; use a "validate" or "filter" block', *keys)

    def may_skip(self) -> None:
        """For a block that returns SKIP, which leads back to the head of the loop that it is in."""
        chain = self.block.parent
        while chain and chain.owner:
            if chain.takes_skips:
                chain.returns.add("halt")
                return
            chain = chain.owner.parent

    def provide(self, **values: Any) -> None:
        """Give parameters values, in place of any that the user wrote.

        A value is plain data, or a top-level function or class, which only this function's bundle then holds.
        """
        self.function.provided.setdefault(self.use, {}).update(values)

    def provide_for_stage(self, **values: Any) -> None:
        """Like `provide`, for plain data that differs between stages, and so stays out of a build's zips."""
        self.function.of_stage.setdefault(self.use, {}).update(values)

    def later(self, step: Callable[[Site], None]) -> None:
        """Call `step(site)` once all plans have run, when each flow's routes, calls and waits are known."""
        self.service.last_steps.append(partial(step, self))

    def grant(self, actions: list[str], resources: list[Any]) -> None:
        """Let the function's role do this. A resource is an ARN, or CloudFormation that gives one."""
        self.needs.grants.append(Grant(tuple(actions), tuple(resources), self.use.at))

    @property
    def function_arn(self) -> dict[str, Any]:
        """CloudFormation for the ARN of the function."""
        return {"Fn::GetAtt": [self.function.logical_id, "Arn"]}

    @property
    def function_name(self) -> dict[str, Any]:
        """CloudFormation for the name of the function."""
        return {"Ref": self.function.logical_id}

    def resource(
        self, kind: str, type: str, properties: dict[str, Any], *, of: str = "", after: Sequence[str] = ()
    ) -> str:
        """Add a CloudFormation resource. Gives its logical id, made from `kind` and the flow's name.

        `of` stands in for that name, for a resource that must outlive a rename. `after` has the logical ids
        of what must exist first.
        """
        logical_id = names.logical_id(kind, of or self.function.name)
        resource = {"Type": type, "Properties": properties, **({"DependsOn": list(after)} if after else {})}
        if self.needs.resources.setdefault(logical_id, resource) != resource:
            self.problem(f'the function has another resource of the kind "{kind}"; each needs its own kind')
        return logical_id

    def before_deploy(self, check: Callable[[Site, Account], None]) -> None:
        """Have `plan` and `deploy` call `check(site, account)`, which reports with `problem` and `warn`."""
        self.needs.checks.append((self, check))

    def locally(self, service: str, prepare: Callable[[Any], object]) -> None:
        """Have local runs call `prepare(client)` before they first use that service, and after a reload."""
        self.needs.local_setup.append((service, prepare))

    def may_wait(self) -> None:
        """For a block that calls `wait_until`."""
        self.needs.waits.add(self, "sometimes")

    def use_store(self, space: str, *verbs: Literal["read", "write", "update", "delete"]) -> None:
        """Let the function use `Store(host, space)` in these ways."""
        self.needs.state.use_store(space, *verbs)
        self.needs.state.expire_stored(space)
        self.usage.store_calls += [each for verb in verbs for each in STORE_CALLS[verb]]

    def consume_records(self, timeout: float = DEFAULT_TIMEOUT, *, batch: bool = False) -> None:
        """For a source that uses a `RecordConsumer`, with the same `batch`. `timeout` is for one run."""
        self.needs.queues.take_records(self, timeout, batch)
        # The inbox's claim and completion.
        self.count_calls("dynamodb:PutItem", 2)

    @property
    def usage(self) -> Usage:
        """What it uses on a run that succeeds, for `flowless cost`."""
        return self.needs.usage.setdefault(self.use, Usage())

    def count_calls(self, operation: str, times: Count = 1, *, units: Count = 1) -> None:
        """Tell `flowless cost` that it calls `service:Operation`, with so many billed units in each call."""
        self.usage.calls.append(Calls(operation, times, units))

    def require(self, *requirements: str) -> None:
        """Bundle these libraries, written as pip takes them, for the function's platform."""
        self.needs.requirements.update(requirements)

    def require_extra(self, extra: str, module: str, *requirements: str) -> None:
        """Bundle an optional library, and say how to install it here if it is missing."""
        self.require(*requirements)
        if find_spec(module) is None:
            self.problem(f'{self.use.type} needs {module}; install it with: pip install "flowless[{extra}]"')

    def read_file(self, name: str, *keys: str | int) -> str | None:
        """The text of a file in the service's folder, or None after reporting why not."""
        return self.service.files.read_resource(name, self.position(*keys), self.problems)

    def use_template(self, name: str, *keys: str | int) -> None:
        if name in self.service.templates:
            self.needs.templates.add(name)
        else:
            self.problem(self.service.files.explain_missing_template(name), *keys)

    def find_flow(self, name: str, *keys: str | int) -> FlowTree | None:
        flow = self.service.flows.get(name)
        if flow is None:
            self.problem(unknown("flow", name, self.service.flows), *keys)
        return flow

    def call(self, flow: FlowTree) -> None:
        """Compile the flow into this function, as `host.flows[name]`."""
        self.block.calls = flow.name
        if flow not in self.function.flows:
            self.function.flows.append(flow)
