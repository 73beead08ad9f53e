"""Time single steps, formats and awkward shapes beside DuckDB, Polars and ClickHouse, on data unlike that of run.py.

hakobu is timed as a whole process, the peers after start-up. All must write the same columns and rows, in any order
unless the job is a sort. The table goes to standard output, and each engine's time and size to standard error.
"""
