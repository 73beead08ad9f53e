import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import __doc__ as description
from . import s3
from .data import prepare
from .runner import JOBS, compare


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benches.wide", description=description)
    parser.add_argument("names", nargs="*", help="run only the jobs whose name holds one of these")
    parser.add_argument("--hakobu", help="the release binary")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="time hakobu without the peers")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each job's pipeline and command line here")
    parser.add_argument("--minio", default="minio", help="the server for the S3 jobs, which are skipped without it")
    parser.add_argument("--list", action="store_true", help="print the jobs and their peers")
    args = parser.parse_args()
    if not args.list and not shutil.which(args.hakobu or ""):
        parser.error("--hakobu must name the release binary")
    return args


def choose(parts: list[str]) -> dict[str, list[str]]:
    """The jobs to run, each with its lines of the table."""
    lines = {
        name: [line for line in job.forms(name) if not parts or any(part in line for part in parts)] for name, job in JOBS.items()
    }
    return {name: found for name, found in lines.items() if found}


def main() -> None:
    args = arguments()
    chosen = choose(args.names)
    if args.list:
        print("\n".join(f"{line}: {', '.join(JOBS[name].peers())}" for name, lines in chosen.items() for line in lines))
        return
    minio = shutil.which(args.minio)
    if not minio and any(JOBS[name].s3 for name in chosen):
        print(f"{args.minio} was not found, so the S3 jobs are skipped", file=sys.stderr)
        chosen = {name: lines for name, lines in chosen.items() if not JOBS[name].s3}
    if not chosen:
        sys.exit("no job to run; --list shows their names")
    binary = str(Path(shutil.which(args.hakobu) or args.hakobu).absolute())
    data = Path(tempfile.gettempdir()) / f"hakobu-wide-{args.rows}"
    prepare(data, args.rows, {file for name in chosen for file in (JOBS[name].source, JOBS[name].other) if file})
    ratios, failed = [], []
    with ExitStack() as stack:
        root = (args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        root.mkdir(parents=True, exist_ok=True)
        storage = stack.enter_context(s3.serve(minio, root / "minio")) if minio and any(JOBS[n].s3 for n in chosen) else {}
        for name, lines in chosen.items():
            peers = [] if args.alone else JOBS[name].peers()
            try:
                seconds = compare(name, lines, peers, binary, data, root, storage, args.runs)
            except Exception as error:
                detail = error.stderr if isinstance(error, subprocess.CalledProcessError) else ""
                print(f"{name}: FAILED: {error} {detail}", file=sys.stderr)
                failed.append(name)
                continue
            for line in lines:
                cells = [line, f"{seconds[line]:.3f}"]
                if peers:
                    peer = min(peers, key=seconds.__getitem__)
                    ratios.append(seconds[peer] / seconds[line])
                    cells += [f"{peer} {seconds[peer]:.3f}", f"{ratios[-1]:.2f}"]
                print(f"| {' | '.join(cells)} |", flush=True)
    if ratios:
        print(f"least {min(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
