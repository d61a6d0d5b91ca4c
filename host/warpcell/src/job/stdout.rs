//! What a job's program prints, and its grading.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::error;

use super::Order;
use crate::grade::Wrong;
use crate::{Observed, Output};

/// A message shows this much of a line.
const SHOWN_BYTES: usize = 200;

#[derive(Clone)]
pub(super) enum Stdout {
    /// It goes where the call says.
    Passed,
    Kept,
    /// It is kept, and compared with this.
    Expected(Arc<[u8]>),
}

impl Stdout {
    pub fn keep_during(
        &self,
        mut order: Order,
        run: impl FnOnce(Order) -> Observed<Output>,
    ) -> Observed<Output> {
        let Some(controls) = order.controls_mut().filter(|_| !matches!(self, Self::Passed)) else {
            return run(order);
        };
        let kept = Arc::new(Mutex::new(Vec::new()));
        let (keeper, sink) = (kept.clone(), controls.stdout.take());
        controls.stdout = Some(Arc::new(move |bytes| {
            keeper.lock().extend_from_slice(bytes);
            sink.iter().for_each(|sink| sink(bytes));
        }));
        let observed = run(order);
        Observed { stdout: mem::take(&mut kept.lock()), ..observed }
    }

    pub fn grade(&self, printed: &[u8]) -> Option<Wrong> {
        let Self::Expected(expected) = self else { return None };
        let [mut printed, mut expected] = [printed, expected].map(|text| {
            let text = Some(text.trim_ascii_end()).filter(|text| !text.is_empty());
            text.into_iter().flat_map(|text| text.split(|byte| *byte == b'\n'))
        });
        let (number, printed, expected) = (1..)
            .map(|number| (number, printed.next(), expected.next()))
            .take_while(|(_, printed, expected)| printed.is_some() || expected.is_some())
            .find(|(_, printed, expected)| printed != expected)?;
        let (printed, expected) = (show(printed), show(expected));
        let error =
            error!(Mismatch, "line {number} of stdout is {printed}, and should be {expected}");
        Some(Wrong { error, mismatch: None })
    }
}

fn show(line: Option<&[u8]>) -> String {
    let Some(line) = line else { return "absent".into() };
    let (shown, rest) = line.split_at(line.len().min(SHOWN_BYTES));
    format!("{:?}{}", String::from_utf8_lossy(shown), if rest.is_empty() { "" } else { "..." })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_at_the_very_end_does_not_count() {
        for (printed, expected, message) in [
            ("a\nb\n", "a\nb", None),
            ("\n", "", None),
            ("a \nb", "a\nb", Some(r#"line 1 of stdout is "a ", and should be "a""#)),
            ("a", "a\nb", Some(r#"line 2 of stdout is absent, and should be "b""#)),
            ("a", "", Some(r#"line 1 of stdout is "a", and should be absent"#)),
        ] {
            let wrong = Stdout::Expected(expected.as_bytes().into()).grade(printed.as_bytes());
            assert_eq!(wrong.map(|it| it.error.message).as_deref(), message);
        }
    }
}
