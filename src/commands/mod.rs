//! The logic of each command, without argument parsing or printing.

pub mod apply;
pub mod check;
pub mod config;
pub mod diff;
pub mod history;
pub mod init;
pub mod inputs;
pub mod lint;
pub mod pin;
pub mod retire;
pub mod target;
pub mod thaw;
pub mod values;
pub mod verify;

use std::any::Any;

/// Receives messages while a command runs, so that they are not lost if it then fails.
pub trait Reporter: Sync {
    fn report_note(&self, message: &str);
    fn report_warning(&self, message: &str);
    /// Shows a progress indicator until the returned guard is dropped.
    fn start_progress(&self, message: &'static str) -> Box<dyn Any>;

    /// Shows a progress bar until the returned function is dropped. Each call of it counts one of `total`.
    fn start_counter(&self, _message: &'static str, _total: usize) -> Box<dyn Fn() + Sync> {
        Box::new(|| {})
    }

    fn report_notes(&self, messages: &[String]) {
        for message in messages {
            self.report_note(message);
        }
    }
}

/// Runs `future` on a new single-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(future)
}
