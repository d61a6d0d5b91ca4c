//! The `warpcell` command, as a library so that the Python package can carry it. Internal: it may change in any release.

mod batch;
mod commands;
mod console;
mod counters;
mod escape;
mod invocation;
mod junit;
mod observation;
mod options;
mod program_output;
mod report;
mod reporter;
mod signals;
mod stderr;
mod toolchains;

use std::ffi::OsString;

use clap::Parser;
use warpcell_jobs::Result;

use crate::console::Console;
use crate::invocation::Invocation;
use crate::options::{Command, CommandLine};
use crate::report::Report;
use crate::reporter::Reporter;

/// Runs a command line, whose first word is the program's name, and exits.
pub fn main(words: Vec<OsString>, worker_command: Vec<OsString>) -> ! {
    let console = Console::new();
    let reporter = Reporter::new(options::asks_for_json(&words), console.clone());
    let command_line = match CommandLine::try_parse_from(words) {
        Ok(command_line) => command_line,
        Err(error) => reporter.exit_with_usage(&error),
    };
    let (command, options) = command_line.into_parts();
    let invocation = Invocation::new(options, console, reporter.clone(), worker_command);
    signals::supervise(invocation.cancel.clone(), &reporter, move || {
        let report = execute(&command, &invocation).unwrap_or_else(Report::of_failure);
        invocation.console.end_progress();
        invocation.reporter.exit_with(report)
    })
}

fn execute(command: &Command, invocation: &Invocation) -> Result<Report> {
    match command {
        Command::Run(arguments) => commands::single::run(arguments, invocation),
        Command::Call(arguments) => commands::program::call(arguments, invocation),
        Command::Build(arguments) => commands::build::build(arguments, invocation),
        Command::Setup(_) => commands::build::setup(invocation),
        Command::Launch(arguments) => commands::single::launch(arguments, invocation),
        Command::Check(arguments) => commands::check::execute(arguments, invocation),
        Command::Test(arguments) => commands::test::execute(arguments, invocation),
        Command::Batch(arguments) => batch::execute(arguments, invocation),
        Command::Report(arguments) => commands::report::execute(arguments, invocation),
        Command::New(arguments) => commands::new::execute(arguments),
        Command::Completions(arguments) => {
            Ok(Report::of_text(options::completions(arguments.shell)))
        }
        Command::Info(_) => commands::info::execute(invocation),
    }
}
