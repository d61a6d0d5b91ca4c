//! Finds a kernel of a module by the name that a person gives it.

use warpcell_device::{Result, error};

use crate::{choices, quoted};

/// By its name, or by its plain C++ name if no other has that.
pub fn find_kernel(module: &warpcell_ptx::Module, name: &str) -> Result<usize> {
    let names = || module.kernels().iter().map(|kernel| kernel.name.as_str());
    if let Some(index) = names().position(|known| known == name) {
        return Ok(index);
    }
    let mut matches = names().enumerate().filter(|(_, known)| plain_name(known) == name);
    match (matches.next(), matches.next()) {
        (Some((index, _)), None) => Ok(index),
        (Some((_, first)), Some((_, second))) => Err(error!(
            NotFound,
            "several kernels are called {}; give a full name, such as {} or {}",
            quoted(name),
            quoted(first),
            quoted(second)
        )),
        (None, _) => {
            let hint = choices(name, names().map(plain_name));
            Err(error!(NotFound, "there is no kernel {}; {hint}", quoted(name)))
        }
    }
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
    use super::plain_name;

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
