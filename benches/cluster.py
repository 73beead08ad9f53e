"""Time one pipeline on two local threads, on one one-core executor and on two, all on this machine.

Each run is timed as a whole client process. The scheduler and executors are already up.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

LOCAL, ONE, TWO = "local, 2 threads", "1 executor", "2 executors"


@contextmanager
def serving(command: list[str]) -> Iterator[str]:
    """Runs a scheduler or an executor, and gives the line that it prints once it is ready."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if not line or line.startswith("error"):
                raise SystemExit(f"{' '.join(command)}: {line}")
            yield line
        finally:
            process.terminate()


def start_cluster(stack: ExitStack, binary: str, executors: int) -> str:
    url = stack.enter_context(serving([binary, "scheduler", "--listen", "127.0.0.1:0"])).split()[-1]
    for _ in range(executors):
        stack.enter_context(serving([binary, "executor", "--scheduler", url, "--threads", "1"]))
    return url


def timed(command: list[str], executors: int) -> tuple[float, list[int]]:
    """The seconds of one run, and its counts."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        where = ["--cluster", start_cluster(stack, command[0], executors)] if executors else []
        own = ["--threads", "2", "--quiet", "--state-dir", str(folder), "--report", str(folder / "report.json")]
        started = time.perf_counter()
        subprocess.run([*command, *own, *where], check=True)
        seconds = time.perf_counter() - started
        report = json.loads((folder / "report.json").read_text())["transfers"][0]
        return seconds, [report[count] for count in ("read", "filtered", "rejected", "written")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build with the feature `cluster`")
    parser.add_argument("pipeline")
    parser.add_argument("rows", type=int, help="the rows that the pipeline must read")
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--need-scaling", type=float, default=1.7, help="two executors against one")
    parser.add_argument("--need-share", type=float, default=0.8, help="two executors against the local run")
    args = parser.parse_args()
    command = [args.binary, "run", args.pipeline, *(f"--var={variable}" for variable in args.var)]

    # This run is not timed: it brings the input into the page cache.
    _, expected = timed(command, 0)
    if expected[0] != args.rows:
        raise SystemExit(f"the pipeline read {expected[0]:,} rows, not {args.rows:,}")
    times: dict[str, list[float]] = {LOCAL: [], ONE: [], TWO: []}
    for _ in range(args.repeat):
        for executors, name in enumerate(times):
            seconds, counts = timed(command, executors)
            if counts != expected:
                raise SystemExit(f"{name} counted {counts}, but the first run {expected}")
            times[name].append(seconds)

    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print("| Run | Seconds | Rows a second |\n|---|---|---|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds:.2f} | {args.rows / seconds:,.0f} |")
    scaling, share = medians[ONE] / medians[TWO], medians[LOCAL] / medians[TWO]
    print(f"\nTwo executors reach {scaling:.2f} times the throughput of one, and {share:.0%} of the local run's.")
    if scaling < args.need_scaling or share < args.need_share:
        raise SystemExit(f"needed: {args.need_scaling} times and {args.need_share:.0%}")


if __name__ == "__main__":
    main()
