"""Add each address's domain, a batch at a time. An Arrow stream comes in, and one goes out."""

import sys

import pyarrow as pa
import pyarrow.compute as pc

reader = pa.ipc.open_stream(sys.stdin.buffer)
with pa.ipc.new_stream(sys.stdout.buffer, reader.schema.append(pa.field("domain", pa.string()))) as writer:
    for batch in reader:
        domains = pc.replace_substring_regex(batch["email"], "^.*@", "")
        writer.write_batch(batch.append_column("domain", domains))
