"""What every command owes its user, whatever the system, the streams and the file names."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import typer

from controller.cli import commands
from controller.cli.app import build
from testbed.harness import COMMAND, ROOT, Rigged, environment

LOG = ROOT / "tests/samples/run-1.log"
# Other projects' modules come first: on another system they would take another path.
WITHOUT_LINUX = """
import ctypes, json, os, signal, sys
import fcntl, joblib, numba, platformdirs, scipy.linalg, scipy.optimize, typer, zmq
flags, sync, load = fcntl.fcntl, os.fsync, ctypes.CDLL
def fsync(file):
    if not flags(file, fcntl.F_GETFL) & os.O_ACCMODE:
        raise OSError(9, "Bad file descriptor")
    sync(file)
os.fsync, ctypes.CDLL = fsync, lambda name, *a, **k: load(os.fspath(name), *a, **k)
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "tty"]))
for name in dir(os):
    if name.startswith("sched_") or name in ("getuid", "geteuid", "O_DIRECTORY"):
        delattr(os, name)
del signal.SIGHUP
from controller.cli.app import run
print(json.dumps([run(line.split()) for line in sys.argv[1:]]))
"""


def test_without_linux_offline_commands_work_and_the_others_say_why_not(tmp_path):
    Rigged(explore=2).run(400).save(tmp_path / "a.log")
    offline = [
        "--help",
        "train --out a.policy",
        "evaluate a.policy",
        "report a.log --html a.html",
        "replay a.log",
        "export a.log a.csv",
        "import a.csv --out b.log",
        "identify b.log --plant cartpole --out b.toml",
    ]
    live = ["run", "ctl stop", "doctor", "monitor", "demo", "replay a.log --live"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_LINUX, *offline, *live],
        cwd=tmp_path, env=environment(), capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    codes = json.loads(done.stdout.splitlines()[-1])
    assert codes == [0] * len(offline) + [1] * len(live), done.stderr
    assert done.stderr.count("needs Linux") == len(live)


@pytest.mark.parametrize(("redirect", "code"), [(">&-", 0), (">&- 2>&-", 0), (">/dev/full", 1)])
def test_a_closed_or_full_stdout_gives_no_traceback(tmp_path, redirect, code):
    line = ["sh", "-c", f'"$@" {redirect}', "sh", *COMMAND, "keys", tmp_path / "keys"]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (code, code), done.stderr


def test_a_latin_1_name_is_printed_with_escapes(cli, tmp_path, runtime_dir):
    name = os.fsdecode(b"m\xe4rz")
    shutil.copy(LOG, tmp_path / name)
    result = cli.json("export", tmp_path / name, tmp_path / f"{name}.csv")
    assert result["out"].endswith(r"m\udce4rz.csv")
    assert "not valid utf-8" in cli.error("ctl", "status", "--runtime-dir", runtime_dir / name)
    strict = environment(PYTHONIOENCODING="utf-8:strict")
    done = subprocess.run(
        [*COMMAND, "keys", tmp_path / f"{name}-keys"], env=strict, capture_output=True
    )
    assert done.returncode == 0 and b"rz-keys" in done.stdout


def test_help_lists_each_command_once_and_whole_under_its_job(cli):
    text = cli("--help")[1]
    listed = re.findall(r"^  ([a-z]+)  ", text, re.M)
    assert sorted(listed) == sorted(typer.main.get_command(build(commands, [])).commands)
    assert "Set up a rig:\n  demo" in text and "Others" not in text and text.count("...") == 1
