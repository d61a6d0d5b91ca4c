//! Uses the device while it is asked for its entries, before a timed job's clock starts.

use warpcell_sdk::Stream;
use warpcell_sdk::bindings::exports::warpcell::gpu::{entries, tests};

struct EarlyBird;

impl entries::Guest for EarlyBird {
    fn names() -> Vec<String> {
        drop(Stream::main().and_then(|stream| stream.alloc::<u8>(1)));
        vec!["rests".into()]
    }

    fn run(_: String) -> Result<(), entries::Error> {
        Ok(())
    }
}

impl tests::Guest for EarlyBird {
    fn names() -> Vec<String> {
        Vec::new()
    }

    fn run(_: String) -> Result<(), tests::Error> {
        Ok(())
    }
}

warpcell_sdk::bindings::export_bindings!(EarlyBird with_types_in warpcell_sdk::bindings);
