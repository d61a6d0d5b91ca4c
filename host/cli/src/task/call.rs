//! One entry of a plugin.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value as Json, json};
use warpcell::{Array, Call, Job, Output};

use super::{Controls, Task, controlled, read_input};
use crate::data;
use crate::failure::{Failure, Result};
use crate::invocation::Invocation;
use crate::options::{Assignment, PluginCall};
use crate::report::{Report, milliseconds, value_to_json};

impl Task for PluginCall {
    fn title(&self) -> String {
        self.plugin.display().to_string()
    }

    fn written_files(&self) -> Result<Vec<&Path>> {
        refuse_repeated_names("--param", &self.params)?;
        refuse_repeated_names("--input", &self.inputs)?;
        refuse_repeated_names("--output", &self.outputs)?;
        Ok(self.outputs.iter().map(|file| Path::new(&file.value)).collect())
    }

    fn job(&self, controls: Controls, invocation: &Invocation) -> Result<Job> {
        let mut call = controlled!(Call::new(), controls, invocation);
        if let Some(entry) = &self.entry {
            call = call.entry(entry);
        }
        for param in &self.params {
            call = call.param(&param.name, &param.value);
        }
        for input in &self.inputs {
            call = call.input(&input.name, read_input(input.value.as_ref(), invocation)?);
        }
        Ok(Job::call(self.title(), data::read_code(&self.plugin)?, call))
    }

    fn written_arrays<'a>(&self, output: &'a Output) -> Result<Vec<&'a Array>> {
        self.outputs.iter().map(|wanted| find_array(output, &wanted.name)).collect()
    }

    fn warnings(&self, output: &Output) -> Vec<String> {
        let unread = |what: &str, names: &[String]| {
            Vec::from_iter(
                names.iter().map(|name| format!("the plugin never read the {what} `{name}`")),
            )
        };
        [unread("param", output.unread_params()), unread("input", output.unread_inputs())].concat()
    }

    fn report(&self, output: &Output, is_saved: bool) -> Report {
        let file_for = |name: &str| {
            self.outputs.iter().find(|file| is_saved && file.name == name).map(|file| &file.value)
        };
        let values = output.values().map(|(name, value)| (name, value_to_json(value)));
        let outputs = output.arrays().map(|(name, array)| {
            (name, json!({"dtype": array.dtype().to_string(), "shape": array.shape(), "file": file_for(name)}))
        });
        let unsaved = output.arrays().filter(|(name, _)| file_for(name).is_none());
        let warnings = unsaved.map(|(name, _)| {
            format!("warning: the output `{name}` is not saved; add --output {name}=FILE")
        });
        Report {
            fields: vec![
                ("values", values.collect::<Json>()),
                ("outputs", outputs.collect::<Json>()),
                ("wall_ms", milliseconds(output.wall_time())),
            ],
            lines: output.values().map(|(name, value)| format!("{name} = {value}")).collect(),
            summary: warnings.chain([format!("ok in {:.1?}", output.wall_time())]).collect(),
        }
    }
}

fn refuse_repeated_names(option: &str, assignments: &[Assignment]) -> Result<()> {
    let mut seen = HashSet::new();
    match assignments.iter().find(|given| !seen.insert(&given.name)) {
        Some(Assignment { name, .. }) => {
            Err(Failure::usage(format!("{option} names `{name}` more than once")))
        }
        None => Ok(()),
    }
}

fn find_array<'a>(output: &'a Output, name: &str) -> Result<&'a Array> {
    output.array(name).map_err(|_| {
        let given: Vec<_> = output.arrays().map(|(n, _)| format!("`{n}`")).collect();
        let given = if given.is_empty() { "none".to_owned() } else { given.join(", ") };
        Failure::not_found(format!("the plugin gave no output `{name}`; it gave {given}"))
    })
}
