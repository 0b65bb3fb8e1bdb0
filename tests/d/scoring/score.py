"""Runs other people's D scripts on a known workload, as the guest's only task.

usage: score.py SHARE SHARES [NAME]...    It takes every SHARES-th script, from number SHARE on.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import causes
import known

SCRIPTS = Path("/scripts")
PATIENCE = 40
# The toolkit's own examples and notes quote scripts.
NOT_SCRIPTS = re.compile(r"/(\.git|Code|Docs|Examples|Man|Notes|Snippits)/|/install$")
SET_NAME = 15


def answers():
    """Yields each line's pattern of paths, name for the process, arguments and answer."""
    for line in Path(__file__).with_name("answers.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            yield [part.strip() for part in line.split(" | ", 3)]


def scripts():
    for path in sorted(SCRIPTS.rglob("*")):
        if path.is_file() and not path.is_symlink() and not NOT_SCRIPTS.search(str(path)):
            text = path.read_text(errors="replace")
            if path.suffix == ".d" or text.startswith("#!") and "/usr/sbin/dtrace" in text:
                yield path, text


def start_workload(name, script):
    """Returns the pid of a process that waits, and a pipe that it closes when it is done."""
    done, says_done = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    pid = os.fork()
    if pid == 0:
        try:
            known.LIBC.prctl(SET_NAME, name.encode())
            os.dup2(os.open("/dev/null", os.O_WRONLY), 1)
            signal.sigwait([signal.SIGUSR2])
            known.run(script)
            os.close(says_done)
            signal.sigwait([signal.SIGUSR2])
        finally:
            os._exit(0)
    os.close(says_done)
    return pid, done


def live_dtrace():
    """Returns the pid of the dtrace that sleeps between its readings, if one does."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_dtrace = os.readlink(folder / "exe").endswith("/tracer")
            if is_dtrace and "nanosleep" in (folder / "wchan").read_text():
                return int(folder.name)
        except OSError:
            pass


def output(path, text, name, arguments):
    """Returns what the script prints, and what it says on standard error."""
    pid, done = start_workload(name, text)
    words = [] if arguments == "-" else arguments.replace("PID", str(pid)).split()
    path.chmod(0o755)
    with open("/tmp/out", "wb") as out, open("/tmp/errors", "wb") as errors:
        line = ["/bin/sh"] * (not text.startswith("#!")) + [path, *words]
        script = subprocess.Popen(line, stdout=out, stderr=errors, cwd="/tmp", process_group=0)
    deadline = time.monotonic() + PATIENCE
    while not (dtrace := live_dtrace()) and script.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
    if dtrace:
        os.kill(pid, signal.SIGUSR2)
        os.read(done, 1)
        time.sleep(1.2 if "tick-" in text else 0.1)
    os.close(done)
    os.kill(pid, signal.SIGUSR2 if dtrace else signal.SIGKILL)
    os.waitpid(pid, 0)
    try:
        if dtrace:
            os.kill(dtrace, signal.SIGTERM)
        script.wait(PATIENCE)
    except ProcessLookupError:
        script.wait()
    except subprocess.TimeoutExpired:
        os.killpg(script.pid, signal.SIGKILL)
    texts = [Path("/tmp", file).read_text(errors="replace") for file in ("out", "errors")]
    return [re.sub(rf"\b{pid}\b", "PID", " ".join(text.split())) for text in texts]


def verdict(path, text):
    if cause := causes.cause(text):
        return f"left out, as {cause}", ""
    lines = (line for line in answers() if re.search(f"/({line[0]})$", str(path)))
    _, name, arguments, answer = next(lines, [None, "known", "-", None])
    printed, said = output(path, text, name, arguments)
    if "failed to compile" in said:
        return "refused", said[:300]
    # dtruss and its like print to standard error.
    printed = printed or said
    if answer and re.search(answer, printed):
        return "right", ""
    near = max(printed.find(name) - 200, 0)
    return "wrong" if answer else "without an answer", f"{printed[near:][:900]} | {said[:300]}"


def main(share, shares, *names):
    chosen = [one for one in scripts() if any(name in str(one[0]) for name in names or [""])]
    for path, text in chosen[int(share)::int(shares)]:
        result, detail = verdict(path, text)
        print(f"score: {result}: {path.relative_to(SCRIPTS)}\n{detail}".strip(), flush=True)


main(*sys.argv[1:])
