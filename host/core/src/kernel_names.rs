//! Finds a kernel of a module by the name that a person gives it.

use warpcell_device::{Result, error};
use warpcell_ptx::report::kernel_name;

use crate::{choices, quoted};

/// Reading a hostile C++ symbol in full can take milliseconds, so only this many of one plain name are read.
const MAX_NAMESAKES: usize = 256;

/// Gives a kernel's position. `name` is its symbol, or a C++ name that no other has: a plain one such as `scale`, or a
/// whole one such as `blas::scale<float, 4>`.
pub fn find_kernel(module: &warpcell_ptx::Module, name: &str) -> Result<usize> {
    let symbols = || module.kernels().iter().map(|kernel| kernel.name.as_str());
    if let Some(index) = symbols().position(|symbol| symbol == name) {
        return Ok(index);
    }
    let without_arguments = name.split('<').next().unwrap_or(name);
    let plain = without_arguments.rsplit("::").next().unwrap_or(name).trim();
    let namesakes = symbols().enumerate().filter(|(_, symbol)| plain_name(symbol) == plain);
    let namesakes: Vec<(usize, &str)> = namesakes.take(MAX_NAMESAKES).collect();
    let is_meant = |(_, symbol): &&(usize, &str)| name == plain || is_spelled(symbol, name);
    match namesakes.iter().filter(is_meant).take(2).collect::<Vec<_>>()[..] {
        [(index, _)] => Ok(*index),
        [(_, first), (_, second)] => {
            // Overloads differ only in their symbols.
            let written = [first, second].map(|symbol| kernel_name(symbol));
            let [first, second] = if written[0] == written[1] {
                [*first, *second]
            } else {
                [&*written[0], &*written[1]]
            };
            Err(error!(
                NotFound,
                "several kernels are called {}; give a full name, such as {} or {}",
                quoted(name),
                quoted(first),
                quoted(second)
            ))
        }
        _ if namesakes.is_empty() => {
            let mut known: Vec<&str> = symbols().map(plain_name).collect();
            known.dedup();
            Err(error!(NotFound, "there is no kernel {}; {}", quoted(name), choices(name, known)))
        }
        _ => {
            let known: Vec<_> = namesakes.iter().map(|(_, symbol)| kernel_name(symbol)).collect();
            let hint = choices(name, known.iter().map(|name| &**name));
            Err(error!(NotFound, "there is no kernel {}; {hint}", quoted(name)))
        }
    }
}

/// Whether the symbol's C++ name is this one, whatever its spaces, and with or without its namespaces.
fn is_spelled(symbol: &str, name: &str) -> bool {
    let [whole, wanted] = [&kernel_name(symbol), name].map(|text| text.replace(' ', ""));
    let whole =
        if wanted.contains('<') { &whole } else { whole.split('<').next().unwrap_or(&whole) };
    whole.strip_suffix(&wanted).is_some_and(|before| before.is_empty() || before.ends_with("::"))
}

/// The function's own name in a C++ symbol such as `_Z5saxpyPf` or `_ZN4blas5saxpyEPf`.
fn plain_name(symbol: &str) -> &str {
    let Some(mangled) = symbol.strip_prefix("_Z") else { return symbol };
    let is_nested = mangled.starts_with('N');
    let mut rest = mangled.trim_start_matches(['N', 'L']);
    let mut name = symbol;
    loop {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let length = rest[..digits].parse().ok();
        let Some((part, tail)) = length.and_then(|at| rest[digits..].split_at_checked(at)) else {
            return name;
        };
        if !is_nested {
            return part;
        }
        (name, rest) = (part, tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_of_a_template_is_found_by_its_arguments() {
        let symbols =
            ["_Z1kIfLi3EEvPT_", "_Z1kIfLi4EEvPT_", "_ZN4blas5scaleEPf", "_ZN3dnn5scaleEPf"];
        let entries = symbols.map(|symbol| format!(".entry {symbol}() {{}}")).concat();
        let text = format!(".version 8.0 .target sm_75 .address_size 64 {entries}");
        let module = warpcell_ptx::Module::parse(text.as_bytes()).unwrap();
        let find = |name| find_kernel(&module, name).map_err(|error| error.message);
        assert_eq!(["k<float,3>", "k<float, 4>", "dnn::scale"].map(find), [Ok(0), Ok(1), Ok(3)]);
        assert!(find("k").unwrap_err().ends_with("such as `k<float, 3>` or `k<float, 4>`"));
        assert!(find("k<int, 3>").unwrap_err().contains("`k<float, 3>`"));
        assert!(find("nn::scale").is_err() && find("scale").is_err());
    }

    #[test]
    fn a_mangled_name_gives_its_plain_one() {
        for (symbol, plain) in [
            ("saxpy", "saxpy"),
            ("_Z5saxpyPfPKfi", "saxpy"),
            ("_Z3add4Pair", "add"),
            ("_ZL4tinyv", "tiny"),
            ("_ZN4blas5saxpyIfEEvPT_", "saxpy"),
            ("_Z99short", "_Z99short"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(plain_name(symbol), plain);
        }
    }
}
