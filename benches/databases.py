"""Time loads, merges and exports beside psql and the MariaDB client, on servers that this starts on loopback."""

import argparse
import contextlib
import glob
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from run import measure

COLUMNS = "id BIGINT, name VARCHAR(40), mail VARCHAR(60), amount DECIMAL(12,2), day DATE"
CHANGED = ["name", "mail", "amount", "day"]


def write_rows(path: Path, rows: int, changed_every: int) -> None:
    with path.open("w") as file:
        file.write("id,name,mail,amount,day\n")
        for i in range(rows):
            amount = i % 99991 + (changed_every > 0 and i % changed_every == 0)
            file.write(
                f"{i},顧客 {i * 7919 % 100003},u{i}@example.com,{amount}.{i % 100:02},2026-{i % 12 + 1:02}-{i % 28 + 1:02}\n"
            )


@contextlib.contextmanager
def server(engine: str, folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Its URL, and its own client's command up to the statement."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    data = folder / engine
    data.mkdir()
    # Neither server runs as root.
    user = "nobody" if os.geteuid() == 0 else None
    data.chmod(0o777)
    if engine == "postgres":
        programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
        prepare = [f"{programs}/initdb", "-D", f"{data}/db", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale"]
        start = [f"{programs}/postgres", "-D", f"{data}/db", "-p", str(port), "-k", str(data), "-h", "127.0.0.1"]
        url = f"postgres://bench@127.0.0.1:{port}/postgres"
        client = [f"{programs}/psql", url, "-qAt", "-v", "ON_ERROR_STOP=1", "-c"]
    else:
        prepare = ["mariadb-install-db", "--no-defaults", f"--datadir={data}/db", "--auth-root-authentication-method=normal"]
        start = ["mariadbd", "--no-defaults", f"--datadir={data}/db", f"--port={port}", f"--socket={data}/socket"]
        start += ["--bind-address=127.0.0.1", "--character-set-server=utf8mb4"]
        url = f"mysql://root@127.0.0.1:{port}/test"
        client = [
            "mariadb",
            "--no-defaults",
            "-h127.0.0.1",
            f"-P{port}",
            "-uroot",
            "--local-infile",
            "--default-character-set=utf8mb4",
            "--quick",
            "-N",
            "test",
            "-e",
        ]
    subprocess.run(prepare, user=user, cwd=data, check=True, capture_output=True)
    with subprocess.Popen(start, user=user, cwd=data, stderr=subprocess.DEVNULL) as process:
        try:
            while subprocess.run([*client, "SELECT 1"], capture_output=True).returncode and process.poll() is None:
                time.sleep(0.2)
            yield url, client
        finally:
            process.terminate()


def compare(engine: str, binary: str, folder: Path, runs: int) -> None:
    with server(engine, folder) as (url, client):

        def sql(statement: str) -> str:
            return subprocess.check_output([*client, statement], text=True)

        def hakobu(source: Any, sink: Any) -> list[str]:
            path = folder / f"{len(list(folder.glob('*.yaml')))}.yaml"
            path.write_text(json.dumps({"source": source, "sink": sink}))
            return [binary, "run", str(path), "--quiet"]

        def file(name: str) -> Any:
            return {"file": {"path": str(folder / name)}}

        def table(name: str, **options: str) -> Any:
            return {"database": {"url": url, "table": name, **options}}

        def load(name: str, into: str) -> str:
            if engine == "postgres":
                return f"\\copy {into} FROM '{folder / name}' CSV HEADER"
            return f"LOAD DATA LOCAL INFILE '{folder / name}' INTO TABLE {into} FIELDS TERMINATED BY ',' IGNORE 1 LINES"

        stage = f"CREATE TEMPORARY TABLE s ({COLUMNS})"
        if engine == "postgres":
            new = ", ".join(f"EXCLUDED.{name}" for name in CHANGED)
            old = ", ".join(f"keyed.{name}" for name in CHANGED)
            upsert = f"ON CONFLICT (id) DO UPDATE SET ({', '.join(CHANGED)}) = ({new}) WHERE ({old}) IS DISTINCT FROM ({new})"
            merge = [*client, stage, "-c", load("changed.csv", "s"), "-c", f"INSERT INTO keyed SELECT * FROM s {upsert}"]
            export = [*client, f"\\copy plain TO '{folder}/out.csv' CSV"]
        else:
            upsert = "ON DUPLICATE KEY UPDATE " + ", ".join(f"{name} = s.{name}" for name in CHANGED)
            merge = [*client, f"{stage}; {load('changed.csv', 's')}; INSERT INTO keyed SELECT * FROM s {upsert}"]
            export = ["sh", "-c", f'exec "$@" > {folder}/out.tsv', "sh", *client, "SELECT * FROM plain"]
        if engine == "mariadb":
            sql("ALTER DATABASE test CHARACTER SET utf8mb4")
        sql(f"CREATE TABLE plain ({COLUMNS}); CREATE TABLE keyed ({COLUMNS}, PRIMARY KEY (id))")
        # Job: what comes before each run, the table to compare, hakobu's command and the client's.
        jobs = {
            "CSV to table": (
                ["TRUNCATE plain"],
                "plain",
                hakobu(file("rows.csv"), table("plain", mode="append")),
                [*client, load("rows.csv", "plain")],
            ),
            "table to file": ([], "plain", hakobu(table("plain"), file("out.parquet")), export),
            "merge, 10% changed": (
                ["TRUNCATE keyed", "INSERT INTO keyed SELECT * FROM plain"],
                "keyed",
                hakobu(file("changed.csv"), table("keyed", mode="merge", key="id")),
                merge,
            ),
        }
        for name, (before, changed, *commands) in jobs.items():
            samples: list[list[tuple[float, float]]] = [[], []]
            sums = set()
            for _ in range(runs):
                for command, times in zip(commands, samples, strict=True):
                    for statement in before:
                        sql(statement)
                    times.append(measure(command, self_timed=False))
                    sums.add(sql(f"SELECT count(*), sum(amount), max(name) FROM {changed}"))
            if len(sums) > 1:
                raise SystemExit(f"{engine}, {name}: the tables differ: {sums}")
            own, theirs = (statistics.median(seconds for seconds, _ in times) for times in samples)
            peak = max(memory for _, memory in samples[0])
            print(f"| {engine} | {name} | {own:.2f} | {theirs:.2f} | {theirs / own:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=["postgres", "mariadb"])
    parser.add_argument("--hakobu", required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        write_rows(Path(scratch) / "rows.csv", args.rows, 0)
        write_rows(Path(scratch) / "changed.csv", args.rows, 10)
        for chosen in args.engines:
            compare(chosen, args.hakobu, Path(scratch), args.runs)
