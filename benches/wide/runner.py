"""Time one job's engines in turns, and check what they wrote."""

import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb
import polars as pl
from pyarrow import fs

from . import s3
from .engines import Run, by_hakobu, by_peer, format_of
from .files import file_jobs
from .job import Job, Places
from .steps import step_jobs

Timer = Callable[[], float]
JOBS = step_jobs() | file_jobs()
# A peer gets no more turns once its best one is this many times another's, and longer by more than warming up explains.
HOPELESS, WARM_UP_SECONDS = 1.5, 0.2


def slug(name: str) -> str:
    return re.sub("[^a-z0-9_]+", "-", name.lower())


def timed(run: Run) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def time_polars(name: str, at: Places) -> float:
    return timed(by_peer("Polars", JOBS[name], at))


def limited_polars(name: str, at: Places, stack: ExitStack) -> Timer:
    """Polars fixes its number of threads when it is imported, so a limit needs a process of its own."""
    pool = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
    with patch.dict(os.environ, POLARS_MAX_THREADS=str(JOBS[name].threads)):
        assert pool.submit(pl.thread_pool_size).result() == JOBS[name].threads
    return lambda: pool.submit(time_polars, name, at).result()


def digest(job: Job, at: Places, out: Path) -> tuple[Any, ...]:
    """The column names, the number of rows, a sum of the rows' hashes, and the number of rows set aside."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    kind = format_of(job.out)
    table = f"'{out}'"
    if job.partition:
        table = f"read_parquet('{out}/**/*.parquet', hive_partitioning=true)"
    elif kind in ("csv", "tsv"):
        table = f"read_csv({table}, all_varchar=true, header=true, quote='\"', escape='\"')"
    elif kind in ("arrow", "xlsx"):
        table = "loaded"
        connection.register(table, (pl.read_ipc(out) if kind == "arrow" else pl.read_excel(out)).to_arrow())
    columns = sorted(connection.execute(f"DESCRIBE FROM {table}").fetchall())
    forms = {"TIME": "epoch_us({}::TIMESTAMPTZ)", "DECI": "{}::DOUBLE::VARCHAR"}
    cells = [forms.get(held[:4], "{}::VARCHAR").format(f'"{name}"') for name, held, *_ in columns]
    cells += ["file_row_number"] if job.ordered else []
    rows = connection.execute(f"SELECT count(*), sum(hash({', '.join(cells)})) FROM {table}").fetchall()[0]
    rejects = len(at.rejects.read_bytes().splitlines()) if job.bad_rows else 0
    return [name for name, *_ in columns], *rows, rejects


def megabytes(out: Path) -> float:
    return sum(file.stat().st_size for file in (out.rglob("*.parquet") if out.is_dir() else [out])) / 1e6


def compare(
    name: str, lines: list[str], peers: list[str], binary: str, data: Path, root: Path, storage: dict[str, str], runs: int
) -> dict[str, float]:
    """The median seconds of hakobu's `lines` and of the `peers`. Raises ValueError if they wrote different rows."""
    job, scratch = JOBS[name], root / slug(name)
    made = scratch / "made"
    scratch.mkdir(exist_ok=True)
    at = Places(str(data / job.source), f"{made}/{job.out}", data, scratch, storage)
    key = f"{s3.BUCKET}/{job.source if job.s3 == 'source' else 'made/' + job.out}"
    if job.s3 == "source":
        fs.copy_files(at.source, key, destination_filesystem=s3.client(storage))
        at.source = f"s3://{key}"
    elif job.s3 == "out":
        at.out = f"s3://{key}"
        s3.client(storage).delete_dir_contents(f"{s3.BUCKET}/made", missing_dir_ok=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, made, ignore_errors=True)
        forms = job.forms(name)
        timers: dict[str, Timer] = {
            line: partial(timed, by_hakobu(job, at, forms[line], binary, root / slug(line))) for line in lines
        }
        for peer in peers:
            limited = peer == "Polars" and job.threads
            timers[peer] = limited_polars(name, at, stack) if limited else partial(timed, by_peer(peer, job, at))
        samples: dict[str, list[float]] = {engine: [] for engine in timers}
        digests, sizes = {}, {}
        for turn in range(runs):
            for engine, timer in timers.items():
                if turn and engine in peers:
                    best = min(min(samples[peer]) for peer in peers)
                    if min(samples[engine]) > max(best * HOPELESS, best + WARM_UP_SECONDS):
                        continue
                shutil.rmtree(made, ignore_errors=True)
                made.mkdir()
                samples[engine].append(timer())
                if job.s3 == "out":
                    fs.copy_files(key, str(made / job.out), source_filesystem=s3.client(storage))
                    s3.client(storage).delete_file(key)
                if turn == 0:
                    sizes[engine] = megabytes(made / job.out)
                    digests[engine] = digest(job, at, made / job.out) if len(timers) > 1 else None
    if any(found != digests[lines[0]] for found in digests.values()):
        raise ValueError(f"the rows differ: {digests}")
    seconds = {engine: statistics.median(times) for engine, times in samples.items()}
    print("; ".join(f"{engine} {seconds[engine]:.3f} s {sizes[engine]:.1f} MB" for engine in timers), file=sys.stderr)
    return seconds
