"""Time hakobu beside its peers on the same inputs, taking turns, and check that all wrote the same rows.

hakobu is timed as a whole process. Exits 1 if a ratio is under --need, an output differs,
or hakobu's file is more than a tenth larger than the smallest.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ALL = ["duckdb", "polars", "clickhouse"]
PEERS = {"template": ALL, "convert": ALL, "jsonl": ALL, "export": ALL, "sjis": ["polars"]}

# Runs in a process of its own, so that the children's peak memory does not inherit this one's.
DIGEST = """
import sys, duckdb
path = sys.argv[1]
table = f"read_csv('{path}', all_varchar=true)" if path.endswith(".csv") else f"'{path}'"
columns = duckdb.sql(f"DESCRIBE FROM {table}").fetchall()
cells = ", ".join(f'epoch_us("{c[0]}")' if "TIMESTAMP" in c[1] else f'"{c[0]}"::VARCHAR' for c in columns)
print([c[0] for c in columns], duckdb.sql(f"SELECT count(*), sum(hash({cells})) FROM {table}").fetchall())
"""


def measure(command: list[str], self_timed: bool) -> tuple[float, float]:
    """Seconds and peak MB of one run."""
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    printed = child.stdout.read() if child.stdout else ""
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return (float(printed.split()[-1]) if self_timed else wall), usage.ru_maxrss / 1024


def compare(workload: str, hakobu: str | None, data: Path, scratch: Path, runs: int) -> float:
    """Print one workload's table and return fastest peer / hakobu, or 0 where an output differs or is too large."""
    engines = PEERS[workload] + (["hakobu"] if hakobu else [])
    outs = {e: scratch / f"{workload}-{e}.{'csv' if workload == 'export' else 'parquet'}" for e in engines}
    samples: dict[str, list[tuple[float, float]]] = {e: [] for e in engines}
    for _ in range(runs):
        for engine, out in outs.items():
            out.unlink(missing_ok=True)
            command = (
                [
                    str(hakobu),
                    "run",
                    f"{HERE}/pipelines/{workload}.yaml",
                    "--quiet",
                    "--var",
                    f"data={data}",
                    "--var",
                    f"out={out}",
                ]
                if engine == "hakobu"
                else [sys.executable, f"{HERE}/peers.py", engine, workload, str(data), str(out)]
            )
            samples[engine].append(measure(command, self_timed=engine != "hakobu"))
    seconds = {e: statistics.median(s for s, _ in samples[e]) for e in engines}
    digests = {e: subprocess.check_output([sys.executable, "-c", DIGEST, str(outs[e])]) for e in engines}
    same = {e: digests[e] == digests[engines[0]] for e in engines}
    sizes = {e: outs[e].stat().st_size for e in engines}
    for e in engines:
        print(
            f"{workload:9} {e:11} {seconds[e]:7.3f} s {max(m for _, m in samples[e]):6.0f} MB peak "
            f"{sizes[e] / 1e6:7.1f} MB out {'' if same[e] else 'OUTPUT DIFFERS'}",
            flush=True,
        )
        outs[e].unlink()
    too_large = sizes.get("hakobu", 0) > 1.1 * min(sizes.values())
    if too_large:
        print(f"{workload:9} hakobu's file is over a tenth larger than the smallest")
    if too_large or not all(same.values()):
        return 0.0
    return min(seconds[e] for e in PEERS[workload]) / seconds["hakobu"] if hakobu else float("inf")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(PEERS))
    parser.add_argument("--hakobu", help="the release binary; leave out to time the peers alone")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--need", type=float, default=2.0)
    args = parser.parse_args()
    data = Path(tempfile.gettempdir()) / f"hakobu-bench-{args.rows}-{args.seed}"
    if not (data / "orders.parquet").exists():
        subprocess.run(
            [sys.executable, f"{HERE}/generate.py", str(data), f"--rows={args.rows}", f"--seed={args.seed}"], check=True
        )
    with tempfile.TemporaryDirectory() as scratch:
        ratios = {w: compare(w, args.hakobu, data, Path(scratch), args.runs) for w in args.workloads}
    if args.hakobu:
        print("fastest peer / hakobu: " + ", ".join(f"{w} {r:.2f}x" for w, r in ratios.items()))
    sys.exit(min(ratios.values()) < args.need)
