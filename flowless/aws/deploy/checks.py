"""Runs the checks that plans have asked for, on what a service needs from outside its stack."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from botocore.exceptions import ClientError

from flowless.aws.account import Account, at_once, error_code
from flowless.compiler import site
from flowless.compiler.service import Service
from flowless.compiler.tree import Use, values_in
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
            checked.warn(f'cannot check what "{planned.use.type}" needs from the account: {refusal}')
        return checked.problems

    problems = Problems()
    checks = (each for function in service.functions.values() for each in function.needs.checks)
    for found in at_once(run, [each for each in checks if not _has_reference(each[0].use, service)]):
        problems.extend(found.all)
    problems.raise_errors()
    for warning in problems.all:
        say(str(warning))


def _has_reference(use: Use, service: Service) -> bool:
    """Its placeholder names nothing that a check could look at."""
    return any(
        _has_reference(value, service)
        if isinstance(value, Use)
        else isinstance(value, str) and service.files.env.references.are_in(value)
        for value in values_in(use.settings)
    )
