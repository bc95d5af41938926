"""Output that nobody reads, in a process of its own."""

import re
import subprocess
import sys
import threading
from textwrap import dedent

from brisvox.server._outbox import MAX_BYTES, Outbox

PRELUDE = """
import atexit, contextvars, logging, os, sys, threading
from brisvox.server import log_in_background
from brisvox.server._background_logs import lines_dropped
"""


def start(program):
    command = [sys.executable, "-c", PRELUDE + dedent(program)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_unread_pipes_and_a_stuck_handler_block_neither_the_program_nor_its_exit():
    program = """
        from brisvox.server import _background_logs
        _background_logs.EXIT_TIMEOUT = 0.1

        class Stuck(logging.Handler):
            def emit(self, record):
                threading.Event().wait()

        logging.basicConfig(handlers=[logging.StreamHandler(), logging.StreamHandler(sys.stdout), Stuck()])
        log_in_background()
        for _ in range(1000):
            logging.error("x" * 4000)
            print("x" * 4000)
        sys.exit(42 if lines_dropped() > 2000 else 1)
    """
    with start(program) as process:
        try:
            assert process.wait(60) == 42
        finally:
            process.kill()


def test_every_line_is_written_in_order_before_the_exit_and_handlers_work_as_they_did(tmp_path):
    program = f"""
        who = contextvars.ContextVar("who")

        class WithWho(logging.Formatter):
            def format(self, record):
                return who.get() + " " + record.getMessage()

        handler = logging.FileHandler({str(tmp_path / "log")!r})
        handler.setFormatter(WithWho())
        handler.setLevel("ERROR")
        handler.addFilter(lambda record: "secret" not in record.msg)
        logging.getLogger("app").addHandler(handler)
        atexit.register(lambda: [logging.getLogger("app").error("leaves") for _ in range(200)])
        log_in_background()
        log_in_background()
        who.set("Ann")
        items = []
        for number in range(200):
            items[:] = [number]
            logging.getLogger("app").error("has %s", items)
            print(number)
        logging.getLogger("app").error("secret")
        logging.getLogger("app").warning("too low")
        if os.fork() == 0:
            print("from a child", file=sys.stderr)
            os._exit(0)
        os.wait()
        print("no line end", end="")
        raise RuntimeError("last words")
    """
    with start(program) as process:
        out, err = process.communicate(timeout=60)

    assert out.splitlines() == [*map(str, range(200)), "no line end"]
    assert re.search(r"(?s)from a child\n.*RuntimeError: last words", err)
    logged = (tmp_path / "log").read_text().splitlines()
    assert logged == [f"Ann has [{number}]" for number in range(200)] + ["Ann leaves"] * 200


def test_what_does_not_fit_or_fails_is_counted_and_announced_once_writing_resumes():
    resumed, written, announced = threading.Event(), [], []
    outbox = Outbox(announced.append)
    outbox.put(lambda: resumed.wait(60), 0)
    outbox.put(lambda: 1 / 0, 0)
    for number in range(10):
        outbox.put(lambda number=number: written.append(number), MAX_BYTES // 4)
    assert (outbox.dropped, outbox.flush(0)) == (6, False)

    resumed.set()
    assert outbox.flush(60)
    assert (written, outbox.dropped, announced) == ([0, 1, 2, 3], 7, [7])
