//! Argument parsing, output and exit status, with one file per command.

mod apply;
mod args;
mod certs;
mod check;
mod debt;
mod demo;
mod diff;
mod expiry;
mod history;
mod init;
mod lint;
mod output;
mod pin;
mod retire;
mod scan;
mod serve;
mod thaw;
mod values;
mod verify;

use std::{ffi::OsString, fmt::Display, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

/// Rejects floating container images in a Kubernetes cluster, with a ledger of exceptions that
/// expire
#[derive(Parser)]
#[command(
    name = "polexc",
    version,
    max_term_width = 120,
    after_help = "\
`polexc COMMAND --help` lists the options of a command. They may come before or after its name.

Exit status: 0 success, 1 the gate or check failed, 2 could not evaluate.

Examples:
  polexc demo
  polexc init --write --owner platform --ticket OPS-1
  polexc check .
  polexc debt --limit 40"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::DemoCommand),
    Init(init::InitCommand),
    Lint(lint::LintCommand),
    Check(check::CheckCommand),
    Diff(diff::DiffCommand),
    Scan(scan::ScanCommand),
    Expiry(expiry::ExpiryCommand),
    Debt(debt::DebtCommand),
    Pin(pin::PinCommand),
    History(history::HistoryCommand),
    Retire(retire::RetireCommand),
    Thaw(thaw::ThawCommand),
    Values(values::ValuesCommand),
    Apply(apply::ApplyCommand),
    Verify(verify::VerifyCommand),
    Serve(Box<serve::ServeCommand>),
    Certs(certs::CertsCommand),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  source <(polexc completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// The result of a completed evaluation. An error is the third possible outcome.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Passed,
    Failed,
}

impl Outcome {
    /// Prints `failures` to standard error, and returns `Failed` if there is one.
    fn report_failures(failures: impl IntoIterator<Item: Display>) -> Self {
        failures.into_iter().fold(Self::Passed, |_, failure| {
            output::print_diagnostic("failed", failure);
            Self::Failed
        })
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(move_subcommand_first(std::env::args_os().collect()));
    match run_command(cli.command) {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            for line in format!("{error:#}").lines() {
                output::print_diagnostic("error", line);
            }
            ExitCode::from(2)
        }
    }
}

fn run_command(command: Command) -> anyhow::Result<Outcome> {
    // `serve` and `demo` install their own handlers for a graceful shutdown.
    if !matches!(command, Command::Serve(_) | Command::Demo(_)) {
        crate::util::cleanup::install_signal_handler()?;
    }

    match command {
        Command::Demo(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Lint(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Scan(command) => command.run(),
        Command::Expiry(command) => command.run(),
        Command::Debt(command) => command.run(),
        Command::Pin(command) => command.run(),
        Command::History(command) => command.run(),
        Command::Retire(command) => command.run(),
        Command::Thaw(command) => command.run(),
        Command::Values(command) => command.run(),
        Command::Apply(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Certs(command) => command.run(),
        Command::Completions { shell } => print_completions(shell),
    }
}

/// Moves the subcommand in front of the flags that precede it. Only subcommands define flags, so
/// clap then validates the flags of both sides together, and merges a repeated `--from`.
fn move_subcommand_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if let Some(index) = find_subcommand_after_flags(&arguments) {
        arguments[1..=index].rotate_right(1);
    }
    arguments
}

/// Returns `None` unless the subcommand follows one or more long flags of any subcommand.
fn find_subcommand_after_flags(arguments: &[OsString]) -> Option<usize> {
    let get_long_flag = |index: usize| arguments.get(index)?.as_encoded_bytes().strip_prefix(b"--");
    get_long_flag(1)?;
    let cli = Cli::command();
    let mut index = 1;
    while let Some(flag) = get_long_flag(index) {
        let name = flag.split(|byte| *byte == b'=').next()?;
        let mut definitions = cli.get_subcommands().flat_map(clap::Command::get_arguments);
        let definition = definitions
            .find(|definition| definition.get_long().map(str::as_bytes) == Some(name))?;
        let has_separate_value = definition.get_action().takes_values() && name == flag;
        index += 1 + usize::from(has_separate_value);
    }
    cli.find_subcommand(arguments.get(index)?).map(|_| index)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "polexc", &mut script);
    output::print_raw(&String::from_utf8(script)?)?;
    Ok(Outcome::Passed)
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    fn reorder_arguments(command_line: &str) -> Vec<OsString> {
        move_subcommand_first(command_line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn clap_definition_is_valid() {
        Cli::command().debug_assert();
    }

    #[test]
    fn subcommand_moves_before_leading_flags() {
        for (input, expected) in [
            (
                "polexc --from a scan --from b",
                "polexc scan --from a --from b",
            ),
            ("polexc --from scan debt", "polexc debt --from scan"),
            (
                "polexc --strict --from=a check",
                "polexc check --strict --from=a",
            ),
            ("polexc --help scan", "polexc --help scan"),
            ("polexc --from", "polexc --from"),
        ] {
            assert_eq!(reorder_arguments(input).join(" ".as_ref()), expected);
        }
    }

    #[test]
    fn unused_flags_and_unsupported_formats_are_rejected() {
        for (input, expected) in [
            (
                "polexc retire --expired --format json",
                ErrorKind::UnknownArgument,
            ),
            ("polexc --limit 3 check .", ErrorKind::UnknownArgument),
            ("polexc lint --format sarif", ErrorKind::InvalidValue),
        ] {
            let error = Cli::try_parse_from(reorder_arguments(input)).err();
            assert_eq!(error.map(|error| error.kind()), Some(expected), "{input}");
        }
    }
}
