"""Runs the checks that plans have asked for, on what a service needs from outside its stack."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from botocore.exceptions import ClientError

from flowless.aws.account import Account, at_once, error_code
from flowless.compiler import site
from flowless.compiler.service import Service
from flowless.language.problems import Problems


def check_account(service: Service, account: Account, say: Callable[[str], None]) -> None:
    """Raises LoadError with every problem. A check that AWS refuses is only a warning."""

    def run(entry: tuple[site.Site, Callable[[site.Site, Account], None]]) -> Problems:
        planned, check = entry
        checked = replace(planned, problems=Problems())
        try:
            check(checked, account)
        except ClientError as error:
            refusal = f"{error.operation_name} gave {error_code(error)}"
            checked.warn(f"cannot check what this {planned.use.type} needs from the account: {refusal}")
        return checked.problems

    problems = Problems()
    for found in at_once(run, [each for it in service.functions.values() for each in it.needs.checks]):
        problems.extend(found.all)
    problems.raise_errors()
    for warning in problems.all:
        say(str(warning))
