# A transform in Python, with Arrow: it needs pyarrow, keeps every type, and is much faster.
source:
  file: {path: people.csv}
steps:
  - exec: {command: [python3, add_domain_arrow.py]}
sink:
  file: {path: "-"}
