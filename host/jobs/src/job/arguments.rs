//! The `args` of a kernel or of a host function, and their files.

use serde::Deserialize;
use warpcell::{Argument, DType};

use super::KernelArgument;
use crate::data::{Contents, DataFile, Typing, Written};

#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Arguments(pub Vec<KernelArgument>);

impl Arguments {
    pub(super) fn inputs(&self) -> impl Iterator<Item = &DataFile> {
        self.0.iter().filter_map(|argument| match argument {
            KernelArgument::In(file) | KernelArgument::InOut(file) => Some(file),
            KernelArgument::Value { .. } | KernelArgument::Out { .. } => None,
        })
    }

    /// Outputs are named by their files.
    pub(super) fn written(&self) -> Vec<Written> {
        let written = self.0.iter().filter_map(|argument| match argument {
            KernelArgument::InOut(file) => Some(Written::back_to(file)),
            KernelArgument::Out { file, .. } => Some(Written::new(&file.to_string(), file, None)),
            KernelArgument::Value { .. } | KernelArgument::In(_) => None,
        });
        written.collect()
    }

    /// `inputs` has the contents of each of its [inputs](Self::inputs).
    pub(super) fn with_inputs(&self, inputs: Vec<Contents>) -> Vec<Argument> {
        let mut arrays = inputs.into_iter().map(|contents| contents.array);
        let mut next = || arrays.next().expect("there is an array for each input");
        let convert = |argument: &KernelArgument| match argument {
            KernelArgument::Value { kind, bytes } => Argument::value(kind, bytes.clone()),
            KernelArgument::In(file) => Argument::input(file.to_string(), next()),
            KernelArgument::InOut(file) => Argument::inout(file.to_string(), next()),
            KernelArgument::Out { file, dtype, shape } => {
                Argument::output(file.to_string(), *dtype, shape)
            }
        };
        self.0.iter().map(convert).collect()
    }

    /// Gives an expected array whose file does not state its type the one that the job declares for its output.
    pub(super) fn give_declared_type(
        &self,
        output: &str,
        inputs: &[Contents],
        expected: &mut Contents,
    ) {
        let is_meant = |file: &DataFile| file.to_string() == output;
        let of_out = self.0.iter().find_map(|argument| match argument {
            KernelArgument::Out { file, dtype, shape } if is_meant(file) => {
                Some((*dtype, &shape[..]))
            }
            _ => None,
        });
        let of_inout = || {
            let (_, Contents { array, .. }) =
                self.inputs().zip(inputs).find(|(file, _)| is_meant(file))?;
            Some((array.dtype(), array.shape()))
        };
        let Some((dtype, declared_shape)) = of_out.or_else(of_inout) else { return };
        let shape = match (expected.typing, dtype) {
            (Typing::Raw, _) => declared_shape,
            (Typing::Guessed, DType::F8E5M2) => expected.array.shape(),
            _ => return,
        };
        if let Ok(array) = expected.array.reinterpreted(dtype, shape) {
            *expected = Contents { array, typing: Typing::Stated };
        }
    }
}
