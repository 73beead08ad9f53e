"""Load 100,000 records into the simulated app with hakobu and with kintone's own cli-kintone, and compare the cost.

    kintone.py --cli PATH_TO_cli-kintone [--hakobu BINARY]      (npm install @kintone/cli)

Requests are counted. The server's seconds are a model (kintone_simulator.SECONDS), not a measurement of kintone.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import kintone_simulator as simulator

FIELDS = {"code": {"type": "SINGLE_LINE_TEXT", "unique": True}, "name": "SINGLE_LINE_TEXT", "amount": "NUMBER", "day": "DATE"}
# Job: (records already there, every Nth row differs, least ratio of cli-kintone's daily quota use to hakobu's)
JOBS = {"first load": (False, 0, 0.98), "resync, 2% changed": (True, 50, 4.0), "resync, all changed": (True, 1, 0.8)}


def rows(count: int, changed_every: int) -> list[dict]:
    return [
        {
            "code": f"C{i:07}",
            "name": f"顧客 {i}",
            "amount": str(i + (changed_every > 0 and i % changed_every == 0)),
            "day": f"2026-{i % 12 + 1:02}-{i % 28 + 1:02}",
        }
        for i in range(count)
    ]


def load(tool: str, binary: str, before: list[dict], after: list[dict], folder: Path) -> simulator.App:
    app = simulator.App(FIELDS, before)
    server = simulator.serve(app)
    url = f"http://localhost:{server.server_port}"
    with open(folder / "in.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(FIELDS))
        writer.writeheader()
        writer.writerows(after)
    sink = {"url": url, "app": 1, "token": simulator.TOKEN, "mode": "upsert", "key": "code"}
    (folder / "load.yaml").write_text(json.dumps({"source": {"file": {"path": "in.csv"}}, "sink": {"kintone": sink}}))
    arguments = (
        ["run", "load.yaml", "--quiet"]
        if tool == "hakobu"
        else [
            "record",
            "import",
            "--base-url",
            url,
            "--api-token",
            simulator.TOKEN,
            "--app",
            "1",
            "--file-path",
            "in.csv",
            "--update-key",
            "code",
            "--log-level",
            "error",
        ]
    )
    subprocess.run([Path(binary).absolute(), *arguments], cwd=folder, check=True)
    server.shutdown()
    if [{code: record[code] for code in FIELDS} for record in app.records.values()] != after:
        sys.exit(f"{tool} left the wrong records")
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cli", required=True)
    parser.add_argument("--hakobu")
    parser.add_argument("--rows", type=int, default=100_000)
    args = parser.parse_args()
    tools = {"cli-kintone": args.cli} | ({"hakobu": args.hakobu} if args.hakobu else {})
    ratios = {}
    for job, (loaded, changed_every, _) in JOBS.items():
        quota = {}
        for tool, binary in tools.items():
            with tempfile.TemporaryDirectory() as scratch:
                app = load(tool, binary, rows(args.rows, 0) if loaded else [], rows(args.rows, changed_every), Path(scratch))
            quota[tool] = app.counts["quota"]
            print(
                f"{job:20} {tool:12} {quota[tool]:5} of the daily quota {app.counts['written']:7} records written "
                f"{app.modelled_seconds():6.0f} modelled s",
                flush=True,
            )
        if args.hakobu:
            ratios[job] = quota["cli-kintone"] / quota["hakobu"]
    if ratios:
        print("quota, cli-kintone / hakobu: " + ", ".join(f"{job} {ratio:.2f}x" for job, ratio in ratios.items()))
    sys.exit(any(ratio < JOBS[job][2] for job, ratio in ratios.items()))
