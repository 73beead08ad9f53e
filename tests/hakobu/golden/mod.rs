//! Resumes from the files in `tests/golden/`, which released versions wrote. Those files are never edited.

mod directories;
mod kintone;
mod runs_table;
mod state;
mod uploads;
