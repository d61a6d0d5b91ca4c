//! Warns of an integer that is given for a float, or the reverse. Their sizes can agree, so a launch takes either.

use warpcell_device::Doubt;
use warpcell_ptx::report::kernel_name;

use crate::{Kernel, Scope, quoted};

#[derive(Clone, Copy, PartialEq)]
pub enum ScalarKind {
    Float,
    Integer,
}

impl Scope {
    /// `position` counts from 0. A parameter that is declared as plain bits takes both kinds.
    pub fn check_scalar(&self, kernel: &Kernel, position: usize, given: ScalarKind) {
        let Some(declared) = kernel.signature().params.get(position).and_then(|it| it.scalar)
        else {
            return;
        };
        let [given, wanted] = match given {
            ScalarKind::Float if declared.is_integer() => ["a float", "an integer"],
            ScalarKind::Integer if declared.is_float() => ["an integer", "a float"],
            _ => return,
        };
        let (name, number) = (quoted(&kernel_name(kernel.name())), position + 1);
        let message = format!(
            "kernel {name}: argument {number} is {given}, and its parameter is {wanted}; its bits are passed as they are"
        );
        self.warn(Doubt { topic: message.clone(), message });
    }
}
