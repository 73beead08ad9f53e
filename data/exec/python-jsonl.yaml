# A transform in Python, with JSON Lines and no packages.
source:
  file: {path: people.csv}
steps:
  - exec: {command: [python3, add_domain_jsonl.py], format: jsonl}
sink:
  file: {path: "-"}
