"""Runs `flowless` inside the test's process, which spares each call its start-up."""

import io
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

from flowless_cli.main import main
from tests.support.cli import Completed


def command(*args, cwd="."):
    out, err = io.StringIO(), io.StringIO()
    with chdir(cwd), redirect_stdout(out), redirect_stderr(err), mock.patch("sys.stdin", io.StringIO()):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as exit:
            status = exit.code
    return Completed(status, out.getvalue(), err.getvalue())
