"""Running the command line and the server in the tests' own process, which spares each its imports."""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import ExitStack, chdir, contextmanager
from unittest import mock

from typer.testing import CliRunner

log = logging.getLogger("rlboard")

_HIDDEN_BY_DEFAULT = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def _set_variables(wanted):
    """Only the differences, since a server's thread may be starting a child process meanwhile."""
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})


@contextmanager
def _variables(given):
    before = dict(os.environ)
    _set_variables({name: value for name, value in before.items() if not name.startswith("RLBOARD_")} | given)
    try:
        yield
    finally:
        _set_variables(before)


@contextmanager
def _logging_to(stream, accepts):
    handler = logging.StreamHandler(stream)
    handler.addFilter(accepts)
    logging.root.addHandler(handler)
    try:
        yield handler
    finally:
        logging.root.removeHandler(handler)


def _is_the_tests_thread(record=None):
    return threading.current_thread() is threading.main_thread()


def _keep_denormals():
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


def run_command(arguments, cwd, variables):
    """As `subprocess.run` would. What a command changes in its process is put back afterwards."""
    from rlboard.cli.main import main

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(log.setLevel, log.level)
        stack.callback(_keep_denormals)
        stack.enter_context(_variables(variables))
        stack.enter_context(chdir(cwd or "."))
        stack.enter_context(mock.patch.object(sys, "argv", ["rlboard", *arguments]))
        stdout, stderr, _ = stack.enter_context(CliRunner().isolation())
        stack.enter_context(_logging_to(sys.stderr, _is_the_tests_thread)).setLevel(logging.WARNING)
        status = 0
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        printed = [each.getvalue().decode().replace("\r\n", "\n") for each in (stdout, stderr)]
    return subprocess.CompletedProcess(arguments, status, *printed)


def _show_and_log_warning(warning, show=warnings._showwarnmsg):
    """Pytest takes over the public hook in every test, and would keep a server's warnings to itself."""
    show(warning)
    if not _is_the_tests_thread() and not issubclass(warning.category, _HIDDEN_BY_DEFAULT):
        log.warning("%s: %s", warning.category.__name__, warning.message)


warnings._showwarnmsg = _show_and_log_warning


@contextmanager
def _children_printing_to(file):
    with ExitStack() as stack:
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(file.fileno(), descriptor)
        yield


def _settings_from(options, variables):
    from rlboard.app import server

    with mock.patch.object(server, "serve") as serve:
        result = run_command(["serve", *options], None, variables)
    assert serve.called, result.stderr
    return serve.call_args.args[0]


@contextmanager
def serving(options, variables, output):
    """Serves from a thread. `output` gets the log, and what the children that start with it print."""
    from rlboard.app.server import open_server

    settings, is_in_the_test = _settings_from(options, variables), False
    log.setLevel(logging.INFO)
    output.write_text("")
    with ExitStack() as stack:
        file = stack.enter_context(output.open("a"))
        stack.enter_context(_logging_to(file, lambda record: not (is_in_the_test and _is_the_tests_thread())))
        with _variables(variables), _children_printing_to(file):
            server = stack.enter_context(open_server(settings))
        # Uvicorn has just given its log a handler of its own.
        logging.getLogger("uvicorn").handlers.clear()
        logging.getLogger("uvicorn").propagate = True
        thread = threading.Thread(target=server.answer_requests, name="server", daemon=True)
        thread.start()
        is_in_the_test = True
        try:
            yield
        finally:
            is_in_the_test, server.should_exit = False, True
            thread.join()
