//! One kernel, with no plugin.

use std::path::Path;

use warpcell::{Array, Job, Launch, Output};

use super::{Controls, Task, controlled, read_input};
use crate::data;
use crate::failure::Result;
use crate::invocation::Invocation;
use crate::kernel_argument::KernelArgument;
use crate::options::KernelLaunch;
use crate::report::{Report, microseconds};

impl Task for KernelLaunch {
    fn title(&self) -> String {
        self.kernel.clone()
    }

    /// In the order in which the launch returns their arrays.
    fn written_files(&self) -> Result<Vec<&Path>> {
        let mut files = Vec::new();
        for argument in &self.arguments {
            match argument {
                KernelArgument::InOut(file) => files.push(file.as_path()),
                KernelArgument::Out { file, dtype, .. } => {
                    data::check_dtype(file, *dtype)?;
                    files.push(file);
                }
                KernelArgument::Bytes(_) | KernelArgument::In(_) => {}
            }
        }
        Ok(files)
    }

    fn job(&self, controls: Controls, invocation: &Invocation) -> Result<Job> {
        let name = |file: &Path| file.display().to_string();
        let launch = Launch::new(data::read_code(&self.source)?, &self.kernel)
            .grid(self.grid)
            .block(self.block);
        let mut launch =
            controlled!(launch.shared_bytes(self.shared).repeat(self.repeat), controls, invocation);
        for argument in &self.arguments {
            launch = match argument {
                KernelArgument::Bytes(bytes) => launch.bytes(bytes),
                KernelArgument::In(file) => launch.input(name(file), read_input(file, invocation)?),
                KernelArgument::InOut(file) => {
                    launch.inout(name(file), read_input(file, invocation)?)
                }
                KernelArgument::Out { file, dtype, shape } => {
                    launch.output(name(file), *dtype, shape)
                }
            };
        }
        Ok(Job::launch(name(&self.source), launch))
    }

    fn written_arrays<'a>(&self, output: &'a Output) -> Result<Vec<&'a Array>> {
        let named = |file: &&Path| Ok(output.array(&file.display().to_string())?);
        self.written_files()?.iter().map(named).collect()
    }

    fn report(&self, output: &Output, _is_saved: bool) -> Report {
        let (kernel, time) = (&self.kernel, output.kernel_time().unwrap_or_default());
        let line = match self.repeat {
            1 => format!("ok: {kernel} took {time:.1?}"),
            repeat => format!("ok: {kernel} took {time:.1?}, the median of {repeat} launches"),
        };
        Report {
            fields: vec![("kernel_us", microseconds(time))],
            summary: vec![line],
            ..Report::default()
        }
    }
}
