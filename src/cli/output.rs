//! Writes the report to standard output, and every other message to standard error.

use std::{
    any::Any,
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    commands::Reporter,
    report::format::table::TableLayout,
    util::text::{escape_control_characters, escape_log_commands},
};

/// Ignores a broken pipe, as from `head`, so that the exit status still reflects the result.
pub fn print_raw(report: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(report.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints a text report, and colors its status words on a terminal.
pub fn print_text(report: &str) -> Result<()> {
    let report = &*escape_log_commands(report);
    if AutoStream::choice(&io::stdout()) == ColorChoice::Never {
        return print_raw(report);
    }
    let color_line = |line: &str| {
        let mut words = line.split_whitespace().take(2);
        match words
            .find_map(|word| Some((word, get_style(word)?)))
            .filter(|_| !line.ends_with(" 0\n"))
        {
            Some((word, style)) => line.replacen(word, &format!("{style}{word}{style:#}"), 1),
            None => line.to_owned(),
        }
    };
    print_raw(
        &report
            .split_inclusive('\n')
            .map(color_line)
            .collect::<String>(),
    )
}

/// Colors `report` only if `is_text`, because programs parse the other formats.
pub fn print_report(report: &str, is_text: bool) -> Result<()> {
    if is_text {
        print_text(report)
    } else {
        print_raw(report)
    }
}

pub fn detect_table_layout() -> TableLayout {
    if io::stdout().is_terminal() {
        TableLayout::Aligned
    } else {
        TableLayout::Plain
    }
}

pub fn print_note(message: impl Display) {
    print_diagnostic("note", message);
}

pub fn print_notes(messages: impl IntoIterator<Item: Display>) {
    messages.into_iter().for_each(print_note);
}

pub fn print_diagnostic(label: &str, message: impl Display) {
    let label = format!("{label}:");
    let style = get_style(&label).unwrap_or(Style::new().bold());
    _ = writeln!(
        anstream::stderr(),
        "{style}{label}{style:#} {}",
        escape_log_commands(&escape_control_characters(&message.to_string()))
    );
}

/// Prints to standard error, and shows a spinner if that is a terminal.
pub struct StderrReporter;

impl Reporter for StderrReporter {
    fn report_note(&self, message: &str) {
        print_note(message);
    }

    fn report_warning(&self, message: &str) {
        print_diagnostic("warning", message);
    }

    fn start_progress(&self, message: &'static str) -> Box<dyn Any> {
        let spinner = ProgressBar::new_spinner().with_message(message);
        spinner.enable_steady_tick(Duration::from_millis(100));
        Box::new(spinner.with_finish(ProgressFinish::AndClear))
    }

    fn start_counter(&self, message: &'static str, total: usize) -> Box<dyn Fn() + Sync> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")
            .expect("the template is valid");
        let bar = ProgressBar::new(total as u64)
            .with_style(style)
            .with_message(message)
            .with_finish(ProgressFinish::AndClear);
        Box::new(move || bar.inc(1))
    }
}

fn get_style(word: &str) -> Option<Style> {
    let color = match word {
        "EXPIRED" | "FAIL" | "UNMANAGED" | "REVOKE" | "HOLE" | "error:" | "failed:" => {
            AnsiColor::Red
        }
        "DUE" | "MIXED" | "UNPROVEN" | "warning:" => AnsiColor::Yellow,
        "OK" | "GRANT" => AnsiColor::Green,
        _ => return None,
    };
    Some(color.on_default().bold())
}
