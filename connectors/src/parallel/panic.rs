//! Converts panics to errors that name their source location. The payload is dropped, since it may quote data.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Mutex, PoisonError};

use hakobu_sql::{Error, Result};

thread_local! {
    /// Whether [`guarded`] is on this thread's stack.
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
    /// The location of the panic that is unwinding to [`guarded`].
    static GUARDED_LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The location of the latest panic outside of [`guarded`], such as one in an asynchronous task.
static UNGUARDED_LOCATION: Mutex<Option<String>> = Mutex::new(None);

/// Replaces the panic hook of the process with one that prints nothing and records the location.
///
/// `on_unguarded_panic` is called for each panic that [`guarded`] will not catch on the same thread.
pub fn install_panic_hook(on_unguarded_panic: fn(&Error)) {
    std::panic::set_hook(Box::new(move |info| {
        let location = info.location().map(format_location);
        if IS_GUARDED.get() {
            GUARDED_LOCATION.set(location);
            return;
        }
        let error = create_panic_error(location.as_deref());
        *UNGUARDED_LOCATION.lock().unwrap_or_else(PoisonError::into_inner) = location;
        on_unguarded_panic(&error);
    }));
}

/// Runs `work`, and returns a panic as an error. Some libraries panic on a corrupt file, whose name the caller adds.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_guarded = IS_GUARDED.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(was_guarded);

    // A panic that was resumed from another thread has left no location on this one.
    result.unwrap_or_else(|_| match GUARDED_LOCATION.take() {
        Some(location) => Err(create_panic_error(Some(&location))),
        None => Err(describe_thread_panic()),
    })
}

/// Returns the error for the latest panic outside of [`guarded`], if the hook has seen one.
pub fn find_unguarded_panic() -> Option<Error> {
    let location = UNGUARDED_LOCATION.lock().unwrap_or_else(PoisonError::into_inner);
    location.as_deref().map(|location| create_panic_error(Some(location)))
}

/// Returns the error for another thread or task that is known to have panicked.
pub fn describe_thread_panic() -> Error {
    find_unguarded_panic().unwrap_or_else(|| create_panic_error(None))
}

fn create_panic_error(location: Option<&str>) -> Error {
    let location = location.map(|location| format!(" at {location}")).unwrap_or_default();
    Error::failed(format!("internal error: panic{location}. Unless the input is damaged, please report this as a bug"))
}

/// Formats `file:line`, with the path of a dependency starting at its crate's directory.
fn format_location(location: &Location) -> String {
    let in_registry = location.file().split_once("/registry/src/").and_then(|(_, path)| path.split_once('/'));
    format!("{}:{}", in_registry.map_or(location.file(), |(_, path)| path), location.line())
}
