"""Add each address's domain. One JSON object a line comes in, and one goes out."""

import json
import sys

for line in sys.stdin.buffer:
    row = json.loads(line)
    row["domain"] = row["email"] and row["email"].rpartition("@")[2]
    print(json.dumps(row))
