//! The `warpcell` command, as a library so that the Python package can carry it. Internal: it may change in any release.

mod batch;
mod commands;
mod console;
mod data;
mod escape;
mod failure;
mod invocation;
mod junit;
mod kept_log;
mod kernel_argument;
mod observation;
mod options;
mod report;
mod task;
mod toolchains;
mod trace;

use std::ffi::OsString;

use clap::Parser;

use crate::failure::Result;
use crate::invocation::Invocation;
use crate::options::{Command, CommandLine};
use crate::report::{Report, Reporter};

/// Runs a command line, whose first word is the program's name, and exits.
pub fn main(words: Vec<OsString>, worker_command: Vec<OsString>) -> ! {
    let reporter = Reporter::new(options::asks_for_json(&words));
    let command_line = match CommandLine::try_parse_from(words) {
        Ok(command_line) => command_line,
        Err(error) => reporter.exit_with_usage(&error),
    };
    let (command, options) = command_line.into_parts();
    let invocation = Invocation::new(options, reporter.clone(), worker_command);
    let outcome = execute(&command, &invocation);
    invocation.console.end_progress();
    reporter.exit_with(outcome)
}

fn execute(command: &Command, invocation: &Invocation) -> Result<Report> {
    invocation.handle_signals()?;
    match command {
        Command::Run(arguments) => commands::single::execute(&arguments.call, invocation),
        Command::Launch(arguments) => commands::single::execute(&arguments.launch, invocation),
        Command::Check(arguments) => commands::check::execute(arguments, invocation),
        Command::Test(arguments) => commands::test::execute(arguments, invocation),
        Command::Batch(arguments) => batch::execute(arguments, invocation),
        Command::New(arguments) => commands::new::execute(arguments),
        Command::Completions(arguments) => {
            Ok(Report::of_text(options::completions(arguments.shell)))
        }
        Command::Info(_) => commands::info::execute(invocation),
    }
}
