//! The `warpcell` command. Its manual is `docs/cli.md`.

use std::env;

fn main() {
    warpcell::Worker::serve_if_asked();
    let this_program = env::current_exe().unwrap_or_else(|_| "warpcell".into());
    warpcell_cli::main(env::args_os().collect(), vec![this_program.into()])
}
