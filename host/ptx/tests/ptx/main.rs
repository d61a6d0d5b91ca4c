mod fence;
mod mutation;
mod reports;
mod syntax;
mod targets;
mod typed;

use std::sync::Arc;

use warpcell_ptx::{Error, Module, Verified};

const ACCEPTED: &str = include_str!("../modules/accepted.ptx");
const REFUSED: &str = include_str!("../modules/refused.ptx");
/// All on line 1, so that what follows it starts on line 2.
const HEADER: &str = ".version 8.0 .target sm_80 .address_size 64\n";

fn parse(text: &str) -> Module {
    Module::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

fn verdicts(text: &str) -> Vec<Result<(), Error>> {
    Verified::each(&[Arc::new(parse(text))]).map(|verdict| verdict.map(drop)).collect()
}
