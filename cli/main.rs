//! The `hakobu` command: arguments, progress, tables and messages. The data logic is in `engine`.

mod arguments;
mod import;
mod init;
mod inspect;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory;
mod run;
mod table;
mod terminal;
mod yaml;

use clap::{CommandFactory, Parser};
use hakobu_engine::ErrorKind;
use hakobu_engine::connectors::parallel::{describe_thread_panic, guarded, install_panic_hook};

use crate::arguments::{Arguments, Command};

/// With glibc, `memory` has the allocator.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// SQL is planned by recursion.
const STACK_BYTES: usize = 256 << 20;

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    memory::prepare();
    let command = Arguments::parse().command;
    let is_server = matches!(command, Command::Scheduler(_) | Command::Executor(_));
    // A server outlives a task that panics, so it logs the panic at once.
    install_panic_hook(if is_server { terminal::print_error } else { |_| {} });
    let work = move || {
        let result = guarded(|| dispatch(command));
        exit(if is_server { result } else { result.map_err(run::attribute_to_panic) })
    };
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(|thread| thread.join()) {
        Err(error) => exit(Err(error.into())),
        Ok(_) => exit(Err(describe_thread_panic())),
    }
}

/// It leaves threads and heaps to the system, since taking them apart would show in a short run.
fn exit(outcome: hakobu_engine::Result<()>) -> ! {
    let status = match outcome {
        Ok(()) => 0,
        Err(error) => {
            terminal::print_error(&error);
            if error.kind() == ErrorKind::Failed { 1 } else { 2 }
        }
    };
    signal_hook::low_level::exit(status)
}

fn dispatch(command: Command) -> hakobu_engine::Result<()> {
    match command {
        Command::Run { file, options } => run::run_file(&file, &options),
        Command::Init(options) => init::init(&options),
        Command::Copy(options) => init::copy(&options),
        Command::Preview { file, options } => inspect::preview(&file, &options),
        Command::Check { file, options } => inspect::check(&file, &options),
        Command::Import { file, save } => import::import(&file, &save),
        Command::Runs { file, last, options } => inspect::runs(&file, &options, last),
        Command::State { file, options } => inspect::state(&file, &options),
        Command::Scheduler(options) => {
            hakobu_engine::cluster::serve_scheduler(&options.settings(), &terminal::print_line)
        }
        Command::Executor(options) => {
            hakobu_engine::cluster::serve_executor(&options.settings(), &terminal::print_line)
        }
        Command::Schema => inspect::schema(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "hakobu", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))
        }
    }
}
