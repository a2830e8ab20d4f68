import json
import os
import subprocess
import sys
import textwrap

import pytest

import tracelab

PRELUDE = "import json, os, sys\nimport numpy as np\nimport tracelab\n"


@pytest.fixture
def configure(monkeypatch):
    def configure(**fields):
        for name, value in fields.items():
            monkeypatch.setattr(tracelab.config, name, value)

    return configure


class Folder:
    """A directory of modules, in which scripts run as processes of their own."""

    def __init__(self, path):
        self.path = path
        self._scripts = 0

    def write(self, name, source):
        (self.path / name).write_text(PRELUDE + textwrap.dedent(source))

    def start(self, source, *arguments, cache="cache"):
        self._scripts += 1
        self.write(name := f"script{self._scripts}.py", source)
        environment = {**os.environ, "TRACELAB_CACHE_DIR": str(self.path / cache)}
        command = [sys.executable, name, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.path, env=environment, **pipes)

    @staticmethod
    def finish(process):
        """What it printed last, as JSON."""
        try:
            output, errors = process.communicate(timeout=300)
        finally:
            process.kill()
        assert process.returncode == 0, errors
        return json.loads(output.splitlines()[-1])

    def run(self, source, *arguments, **options):
        return self.finish(self.start(source, *arguments, **options))


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
