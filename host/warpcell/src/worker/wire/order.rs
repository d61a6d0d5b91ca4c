//! An order, on its way to a worker.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcell_core::Scrutiny;
use warpcell_device::{Error, Geometry, Result, ensure, error};
use warpcell_device_cuda::nvrtc;

use super::{Form, nonsense, policy_of, receive_blob, settings_of};
use crate::call::{Controls, Input, Source};
use crate::job::{self, Order};
use crate::tensor_map::Description;
use crate::{Call, CudaOptions, Harness, Launch};

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct SentOrder {
    name: String,
    slot: usize,
    /// The code for that slot is the first blob.
    has_code: bool,
    task: Task,
    harness: Option<SentHarness>,
    cuda: SentCudaOptions,
    /// The settings of its own policy, if it has one.
    policy: Option<Vec<(String, String)>>,
    timeout: Option<Duration>,
    is_timed: bool,
    poisons_outputs: bool,
    pub wants_log: bool,
    pub wants_stdout: bool,
    pub wants_progress: bool,
}

#[derive(Serialize, Deserialize)]
struct SentHarness(#[serde(with = "ScrutinyFields")] Scrutiny);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scrutiny")]
struct ScrutinyFields {
    sanitizes: bool,
    times: bool,
    counts_kernels: bool,
    is_brief: bool,
    failed_allocation: Option<u64>,
    failed_launch: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Geometry")]
struct GeometryFields {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    is_cooperative: bool,
}

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct SentCudaOptions {
    folders: Vec<OsString>,
    macros: Vec<String>,
    architecture: Option<String>,
    instances: Vec<String>,
}

impl SentCudaOptions {
    pub fn of(CudaOptions(options): &CudaOptions) -> Self {
        Self {
            folders: options.folders.iter().map(Into::into).collect(),
            macros: options.macros.clone(),
            architecture: options.architecture.map(|it| it.to_string()),
            instances: options.instances.clone(),
        }
    }

    pub fn read(self) -> Result<CudaOptions> {
        Ok(CudaOptions(nvrtc::Options {
            folders: self.folders.into_iter().map(Into::into).collect(),
            macros: self.macros,
            architecture: self.architecture.map(|name| name.parse()).transpose()?,
            instances: self.instances,
        }))
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct Task(Kind);

#[derive(Serialize, Deserialize)]
enum Kind {
    Call {
        entry: Option<String>,
        is_test: bool,
        params: Vec<(String, String)>,
        inputs: Vec<(String, Form)>,
        arguments: Option<Vec<Argument>>,
    },
    Launch {
        kernel: String,
        #[serde(with = "GeometryFields")]
        geometry: Geometry,
        repeat: u32,
        arguments: Vec<Argument>,
        maps: BTreeMap<usize, Description>,
    },
    Load,
    ListTests,
    Compile,
}

#[derive(Serialize, Deserialize)]
enum Argument {
    Value { kind: String, bytes: Vec<u8> },
    In(String, Form),
    InOut(String, Form),
    Out(String, Form),
}

fn stays(what: &str) -> Error {
    error!(Usage, "{what} cannot cross to a worker's process")
}

impl Argument {
    fn list<'a>(sources: &'a [Source], blobs: &mut Vec<&'a [u8]>) -> Result<Vec<Self>> {
        let describe = |source: &'a Source| {
            Ok(match source {
                Source::Value { kind, bytes } => {
                    Self::Value { kind: kind.clone(), bytes: bytes.clone() }
                }
                Source::In(name, array) => Self::In(name.clone(), Form::of(array, blobs)),
                Source::InOut(name, array) => Self::InOut(name.clone(), Form::of(array, blobs)),
                Source::Out(name, dtype, shape) => {
                    Self::Out(name.clone(), Form { dtype: dtype.to_string(), shape: shape.clone() })
                }
                Source::Lent { .. } => return Err(stays("a loan")),
            })
        };
        sources.iter().map(describe).collect()
    }

    fn receive_all(
        list: Vec<Self>,
        from: &mut impl Read,
        room: &mut u64,
    ) -> io::Result<Vec<Source>> {
        let receive = |argument| {
            Ok(match argument {
                Self::Value { kind, bytes } => Source::Value { kind, bytes },
                Self::In(name, form) => Source::In(name, form.receive(from, room)?),
                Self::InOut(name, form) => Source::InOut(name, form.receive(from, room)?),
                Self::Out(name, Form { dtype, shape }) => {
                    Source::Out(name, dtype.parse().map_err(nonsense)?, shape)
                }
            })
        };
        list.into_iter().map(receive).collect()
    }
}

impl Task {
    /// An order's task, and the blobs that follow it.
    pub fn of(order: &Order) -> Result<(Self, Vec<&[u8]>)> {
        ensure!(
            order.controls().is_none_or(|it| it.stream.is_none()),
            Usage,
            "{}",
            stays("a stream")
        );
        let mut blobs = Vec::new();
        let kind = match &order.task {
            job::Task::Call(call) if call.outputs_in_place => {
                return Err(stays("an output in place"));
            }
            job::Task::Call(call) if !call.folders.is_empty() => {
                return Err(stays("a granted folder"));
            }
            job::Task::Call(Call { entry, is_test, params, inputs, arguments, .. }) => {
                let inputs = inputs.iter().map(|(name, input)| match input {
                    Input::Copied(array) => Ok((name.clone(), Form::of(array, &mut blobs))),
                    Input::Lent { .. } => Err(stays("a loan")),
                });
                Kind::Call {
                    entry: entry.clone(),
                    is_test: *is_test,
                    params: params.clone(),
                    inputs: inputs.collect::<Result<_>>()?,
                    arguments: arguments
                        .as_ref()
                        .map(|it| Argument::list(it, &mut blobs))
                        .transpose()?,
                }
            }
            job::Task::Launch(Launch { kernel, geometry, repeat, sources, maps, .. }) => {
                Kind::Launch {
                    kernel: kernel.clone(),
                    geometry: *geometry,
                    repeat: *repeat,
                    arguments: Argument::list(sources, &mut blobs)?,
                    maps: maps.clone(),
                }
            }
            job::Task::Load => Kind::Load,
            job::Task::ListTests => Kind::ListTests,
            job::Task::Compile => Kind::Compile,
        };
        Ok((Self(kind), blobs))
    }
}

impl SentOrder {
    pub fn new(order: &Order, task: Task, slot: usize, has_code: bool) -> Self {
        let controls = order.controls().cloned().unwrap_or_default();
        Self {
            name: order.name.clone(),
            slot,
            has_code,
            task,
            harness: order.harness.as_ref().map(|harness| SentHarness(harness.0)),
            cuda: SentCudaOptions::of(&order.cuda),
            policy: order.policy.as_ref().map(settings_of),
            timeout: controls.timeout,
            is_timed: controls.is_timed,
            poisons_outputs: controls.poisons_outputs,
            wants_log: controls.log.is_some(),
            wants_stdout: controls.stdout.is_some(),
            wants_progress: controls.progress.is_some(),
        }
    }

    /// Reads its blobs. `controls` has the worker's own sinks.
    pub fn receive(
        self,
        from: &mut impl Read,
        codes: &mut [Arc<[u8]>],
        controls: Controls,
    ) -> io::Result<Order> {
        let code = codes.get_mut(self.slot).ok_or_else(|| nonsense("no such slot"))?;
        // A worker trusts its parent.
        let room = &mut { u64::MAX };
        if self.has_code {
            *code = receive_blob(from, room)?.into();
        }
        let controls = Controls {
            timeout: self.timeout,
            is_timed: self.is_timed,
            poisons_outputs: self.poisons_outputs,
            ..controls
        };
        let task = match self.task.0 {
            Kind::Call { entry, is_test, params, inputs, arguments } => {
                let inputs = inputs
                    .into_iter()
                    .map(|(name, form)| Ok((name, Input::Copied(form.receive(from, room)?))));
                job::Task::Call(Call {
                    folders: Vec::new(),
                    entry,
                    is_test,
                    params,
                    inputs: inputs.collect::<io::Result<_>>()?,
                    arguments: arguments
                        .map(|it| Argument::receive_all(it, from, room))
                        .transpose()?,
                    outputs_in_place: false,
                    controls,
                })
            }
            Kind::Launch { kernel, geometry, repeat, arguments, maps } => {
                let sources = Argument::receive_all(arguments, from, room)?;
                job::Task::Launch(Launch {
                    ptx: code.clone(),
                    kernel,
                    geometry,
                    repeat,
                    sources,
                    maps,
                    controls,
                })
            }
            Kind::Load => job::Task::Load,
            Kind::ListTests => job::Task::ListTests,
            Kind::Compile => job::Task::Compile,
        };
        let harness = self.harness.map(|sent| Harness(sent.0));
        let cuda = self.cuda.read().map_err(nonsense)?;
        let policy = self.policy.as_deref().map(policy_of).transpose().map_err(nonsense)?;
        Ok(Order { name: self.name, code: code.clone(), task, harness, cuda, policy })
    }
}
