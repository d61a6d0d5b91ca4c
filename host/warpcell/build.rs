//! Writes the WIT from which the host's bindings are generated. It is the contract without the few functions that
//! are bound by hand in `src/wasm/bindings`, so that each function has exactly one binding.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use wit_component::WitPrinter;
use wit_parser::Resolve;

/// The functions that are bound by hand, each after its interface.
const BY_HAND: [(&str, &str); 4] = [
    ("streams", "[method]stream.upload"),
    ("streams", "[method]stream.download"),
    ("keys", "launch"),
    ("addresses", "launch"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=wit");
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_dir("wit")?;
    let interfaces = resolve.packages[package].interfaces.clone();
    // The host's own code takes these names from here, since they hold the package's version.
    for (variable, interface) in [
        ("WIT_ADDRESSES", "addresses"),
        ("WIT_KEYS", "keys"),
        ("WIT_STREAMS", "streams"),
        ("WIT_TESTS", "tests"),
    ] {
        let name = resolve.id_of(interfaces[interface]).ok_or("an interface has no name")?;
        println!("cargo::rustc-env={variable}={name}");
    }
    for (interface, function) in BY_HAND {
        let removed = resolve.interfaces[interfaces[interface]].functions.shift_remove(function);
        removed.ok_or_else(|| format!("the WIT has no `{function}`"))?;
    }

    let mut printer = WitPrinter::default();
    printer.print(&resolve, package, &[])?;
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo has set no OUT_DIR")?);
    let wit = folder.join("generated.wit");
    fs::write(&wit, printer.output.to_string())?;
    // The generator takes its path only as a literal, so a macro hands it over.
    let handover = format!("macro_rules! with_wit {{ ($then:ident) => {{ $then!({wit:?}); }}; }}");
    Ok(fs::write(folder.join("with_wit.rs"), handover)?)
}
