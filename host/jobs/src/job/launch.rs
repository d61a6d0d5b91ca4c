//! The keys of a job that launches one kernel, with no plugin.

use std::path::PathBuf;

use serde::Deserialize;
use warpcell::{CudaOptions, DType, Launch};

use super::{KernelArgument, words};
use crate::Result;
use crate::data::{Contents, DataFile, Typing, Written};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KernelLaunch {
    pub source: PathBuf,
    pub kernel: String,
    #[serde(deserialize_with = "words::dimensions_in_json")]
    pub grid: [u32; 3],
    #[serde(deserialize_with = "words::dimensions_in_json")]
    pub block: [u32; 3],
    #[serde(default, deserialize_with = "words::shared_size_in_json")]
    pub shared: u32,
    #[serde(default = "once", deserialize_with = "words::count_in_json")]
    pub repeat: u32,
    #[serde(default)]
    pub args: Vec<KernelArgument>,
    /// Folders of headers, as for `-I`.
    #[serde(default)]
    pub include: Vec<PathBuf>,
    /// Macros, as for `-D`.
    #[serde(default)]
    pub define: Vec<String>,
    pub arch: Option<String>,
}

fn once() -> u32 {
    1
}

pub fn cuda_options(
    include: &[PathBuf],
    define: &[String],
    arch: Option<&str>,
) -> Result<CudaOptions> {
    let options = include.iter().fold(CudaOptions::new(), CudaOptions::include);
    let options = define.iter().fold(options, CudaOptions::define);
    Ok(arch.into_iter().try_fold(options, CudaOptions::architecture)?)
}

impl KernelLaunch {
    pub(super) fn inputs(&self) -> impl Iterator<Item = &DataFile> {
        self.args.iter().filter_map(|argument| match argument {
            KernelArgument::In(file) | KernelArgument::InOut(file) => Some(file),
            KernelArgument::Bytes(_) | KernelArgument::Out { .. } => None,
        })
    }

    /// A kernel's outputs are named by their files.
    pub(super) fn written(&self) -> Vec<Written> {
        let written = self.args.iter().filter_map(|argument| match argument {
            KernelArgument::InOut(file) => Some(Written::back_to(file)),
            KernelArgument::Out { file, .. } => Some(Written::new(&file.to_string(), file, None)),
            KernelArgument::Bytes(_) | KernelArgument::In(_) => None,
        });
        written.collect()
    }

    /// `inputs` has the contents of each of its [inputs](Self::inputs).
    pub(super) fn with_inputs(&self, code: &[u8], inputs: Vec<Contents>) -> Launch {
        let launch = Launch::new(code, &self.kernel)
            .grid(self.grid)
            .block(self.block)
            .shared_bytes(self.shared)
            .repeat(self.repeat);
        let mut arrays = inputs.into_iter().map(|contents| contents.array);
        let mut next = || arrays.next().expect("there is an array for each input");
        self.args.iter().fold(launch, |launch, argument| match argument {
            KernelArgument::Bytes(bytes) => launch.bytes(bytes),
            KernelArgument::In(file) => launch.input(file.to_string(), next()),
            KernelArgument::InOut(file) => launch.inout(file.to_string(), next()),
            KernelArgument::Out { file, dtype, shape } => {
                launch.output(file.to_string(), *dtype, shape)
            }
        })
    }

    /// Gives an expected array whose file does not state its type the one that the job declares for its output.
    pub(super) fn give_declared_type(
        &self,
        output: &str,
        inputs: &[Contents],
        expected: &mut Contents,
    ) {
        let is_meant = |file: &DataFile| file.to_string() == output;
        let of_out = self.args.iter().find_map(|argument| match argument {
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
