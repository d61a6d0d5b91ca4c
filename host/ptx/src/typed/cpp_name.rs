//! Names a C++ function in a refusal.
//!
//! [`kernel_name`](crate::report::kernel_name) reads any symbol, but a hostile one costs it milliseconds, and each of a
//! module's kernels may be refused for the same callee. So this reads only plain names, in one pass.

use crate::error::quote;

/// Quotes `_ZN4blas4axpyEv` as `blas::axpy`. A symbol that is not so plain stays as it is.
pub(super) fn quote_function(symbol: &str) -> String {
    quote(plain_name(symbol).as_deref().unwrap_or(symbol))
}

fn plain_name(symbol: &str) -> Option<String> {
    let mangled = symbol.strip_prefix("_Z")?;
    let Some(mut nested) = mangled.strip_prefix('N') else {
        return identifier(mangled).map(|(name, _)| name.to_owned());
    };
    let mut path = Vec::new();
    while !nested.starts_with('E') {
        let (name, rest) = identifier(nested)?;
        path.push(name);
        nested = rest;
    }
    (!path.is_empty()).then(|| path.join("::"))
}

/// Splits `4blas4axpy` into `blas` and `4axpy`.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok().filter(|length| *length > 0)?)
}

#[cfg(test)]
mod tests {
    use super::quote_function;

    #[test]
    fn only_a_plain_name_is_read() {
        assert_eq!(quote_function("_Z5scalePfi"), "`scale`");
        assert_eq!(quote_function("_ZN4blas4axpyEv"), "`blas::axpy`");
        for symbol in ["scale", "_ZN4TreeIiE4walkEv", "_Z9short", "_ZN4open", "_ZNE", "_Z0v"] {
            assert_eq!(quote_function(symbol), format!("`{symbol}`"));
        }
    }
}
