"""Reads the examples of a page, and runs them in order as a reader would.

Every `sh` and `python` block runs, unless its first line is "# Not run by the tests: REASON".
Variables carry over from block to block. A block must fail if the next one
in its section shows a problem.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from testbed.corpus import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "py": "python"}
_NOT_RUN = re.compile(r"# Not run by the tests: \S")
_ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):(\d+)")
_URL = re.compile(r"\b(?:https?|postgresql)://([^/\s\"'<>]+)")
_NAMESPACES = ("www.w3.org", "www.yawlfoundation.org")
# These would reach beyond the test, or never end.
_OUT_OF_BOUNDS = re.compile(r"^\s*(make|docker|sudo|git|pip|pipx|uv|marina up|marina node)\b", re.M)
_SECONDS = 120
_PYTHON = """
import json, os, sys, traceback
requests, replies = (os.fdopen(int(number), mode) for number, mode in zip(sys.argv[1:], "rw"))
names = {"__name__": "__main__"}
for request in requests:
    code, environment = json.loads(request)
    os.environ.update(environment)
    try:
        exec(compile(code, "<example>", "exec"), names)
    except BaseException:
        traceback.print_exc()
        print(1, file=replies, flush=True)
    else:
        print(0, file=replies, flush=True)
"""


@dataclass
class Example:
    line: int
    language: str
    code: str
    is_refused: bool


def examples_of(text):
    blocks = list(_FENCE.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        code = re.sub(rf"^{block[1]}", "", block[3], flags=re.MULTILINE)
        if block[2] in _LANGUAGES and not _NOT_RUN.match(code):
            shows_problem = bool(following) and following[2] not in _LANGUAGES
            shows_problem = shows_problem and "urn:marina:problem" in following[3]
            shows_problem = shows_problem and "\n#" not in text[block.end() : following.start()]
            line = text.count("\n", 0, block.start()) + 1
            yield Example(line, _LANGUAGES[block[2]], code, shows_problem)


class Reader:
    """`ports` maps each port that pages may name to the one that stands in for it."""

    def __init__(self, folder, ports, variables):
        self.folder, self.ports = Path(folder), ports
        self.own = self.folder / ".reader"
        self.own.mkdir(parents=True)
        (self.own / ".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
        (self.own / "state").touch()
        self.environment = {n: v for n, v in os.environ.items() if not n.startswith("MARINA")}
        self.environment |= variables | {"CURL_HOME": str(self.own), "PYTHONUNBUFFERED": "1"}
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.processes = []
        self.python = None

    def __enter__(self):
        self.log = (self.own / "log").open("a+")
        return self

    def __exit__(self, *_):
        for process in self.processes:  # with all that an example has left in the background
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for file in (self.log, *(self.python or ())):
            file.close()

    def read(self, text, name="the page"):
        """Gives all that was printed."""
        printed = []
        for example in examples_of(text):
            where, start = f"{name}, line {example.line}", self.log.seek(0, os.SEEK_END)
            code = self._within_bounds(example.code, where)
            status = self._sh(code) if example.language == "sh" else self._python(code)
            self.log.seek(start)
            printed.append(said := self.log.read())
            refused = "urn:marina:problem" in said or "<failure>" in said
            if example.is_refused:
                assert refused, f"{where} should be refused:\n{code}\n{said}"
            else:
                assert not (status or refused), f"{where} fails:\n{code}\n{said}"
        return "".join(printed)

    def _within_bounds(self, code, where):
        # The deployment under test was started by this very command.
        code = re.sub(
            r"^marina up *&? *(#.*)?$", "curl -s 127.0.0.1:8080/healthz", code, flags=re.M
        )
        named = [found[0] for found in _ADDRESS.finditer(code) if int(found[1]) not in self.ports]
        named += [h for h in _URL.findall(code) if h not in _NAMESPACES and not _ADDRESS.match(h)]
        named += _OUT_OF_BOUNDS.findall(code)
        assert not named, f'{where} needs {named[0]}. Change it, or mark "# Not run by the tests:".'
        return _ADDRESS.sub(lambda found: f"127.0.0.1:{self.ports[int(found[1])]}", code)

    def _start(self, *command, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": self.log, "stderr": self.log}
        place = {"cwd": self.folder, "env": self.environment, "start_new_session": True}
        self.processes.append(subprocess.Popen(command, **streams, **place, **options))
        return self.processes[-1]

    def _sh(self, code):
        keep = f"declare -f > {self.own}/state; env -0 > {self.own}/environment"
        script = f"set -a -e -o pipefail\n. {self.own}/state\ntrap '{keep}' EXIT\n{code}"
        status = self._start("bash", "-c", script).wait(_SECONDS)
        settings = (self.own / "environment").read_text().split("\0")
        self.environment = dict(setting.split("=", 1) for setting in settings if setting)
        return status

    def _python(self, code):
        if not self.python:
            (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
            theirs = (their_in, their_out)
            self._start(sys.executable, "-c", _PYTHON, *map(str, theirs), pass_fds=theirs)
            for number in theirs:
                os.close(number)
            self.python = os.fdopen(our_out, "w"), os.fdopen(our_in)
        print(json.dumps([code, self.environment]), file=self.python[0], flush=True)
        return int(self.python[1].readline() or 1)
