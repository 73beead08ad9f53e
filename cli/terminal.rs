//! Progress, notes and errors, all on standard error, and the signals that stop a run.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hakobu_engine::connectors::Monitor;
use hakobu_engine::connectors::context::Unit;
use hakobu_engine::connectors::parallel::find_unguarded_panic;
use hakobu_engine::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

const MOST_NOTES: usize = 100;

pub struct Terminal {
    bar: Option<ProgressBar>,
    quiet: bool,
    notes: Mutex<HashSet<String>>,
    cancelled: Arc<AtomicBool>,
}

impl Terminal {
    /// From here on, Ctrl-C or SIGTERM asks the run to clear up and stop. A second Ctrl-C ends it at once.
    pub fn start(quiet: bool) -> Result<Arc<Self>> {
        let (cancelled, interrupted) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())?;
        signal_hook::flag::register(SIGINT, interrupted)?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, cancelled.clone())?;
        }
        // Handled, a limit on file size is an ordinary error.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let bar = (!quiet && std::io::stderr().is_terminal()).then(ProgressBar::no_length);
        Ok(Arc::new(Self { bar, quiet, notes: Mutex::default(), cancelled }))
    }

    pub fn say(&self, line: &str) {
        match &self.bar {
            _ if self.quiet => {}
            Some(bar) => bar.suspend(|| print_line(line)),
            None => print_line(line),
        }
    }

    pub fn clear(&self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Monitor for Terminal {
    fn note(&self, text: &str) {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if notes.len() <= MOST_NOTES && notes.insert(text.to_owned()) {
            self.say(&format!(
                "note: {}",
                if notes.len() > MOST_NOTES { "there are more notes, which are not shown" } else { text }
            ));
        }
    }

    fn warn(&self, text: &str) {
        let print = || print_line(&format!("warning: {text}"));
        self.bar.as_ref().map_or_else(print, |bar| bar.suspend(print));
    }

    fn stage(&self, name: &str, total: Option<u64>, unit: Unit) {
        let Some(bar) = &self.bar else { return };
        let template = match (total, unit) {
            (Some(_), Unit::Bytes) => {
                "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {eta} left"
            }
            (Some(_), Unit::Rows) => "{msg} {wide_bar} {human_pos}/{human_len}  {per_sec:0}  {eta} left",
            (None, _) => "{msg} {spinner} {human_pos}  {per_sec:0}  {elapsed}",
        };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_message(name.to_owned());
        bar.set_length(total.unwrap_or(0));
        bar.reset();
        bar.enable_steady_tick(Duration::from_millis(200));
    }

    fn advance(&self, amount: u64) {
        self.bar.iter().for_each(|bar| bar.inc(amount));
    }

    fn done(&self) {
        self.clear();
    }

    fn is_cancelled(&self) -> bool {
        // A thread that has panicked may have dropped rows, so the run must not commit.
        self.cancelled.load(Ordering::Relaxed) || find_unguarded_panic().is_some()
    }
}

/// To standard output. A reader that has had enough, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_error(error: &Error) {
    print_line(&format!("error: {error}"));
}

/// Text from data must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(
            |character| if character.is_control() { character.escape_default().collect() } else { vec![character] },
        )
        .collect()
}

pub fn print_line(line: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}
