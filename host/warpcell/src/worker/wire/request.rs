//! An order, on its way to a worker.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcell_core::Scrutiny;
use warpcell_device::{Geometry, Result, ensure, error};

use super::{Form, nonsense, receive_blob};
use crate::call::{Controls, Input};
use crate::job::{self, Order};
use crate::launch::Source;
use crate::{Call, Harness, Launch};

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct Request {
    name: String,
    slot: usize,
    /// The code for that slot is the first blob.
    has_code: bool,
    task: Task,
    scrutiny: Option<(bool, bool, Option<u64>, Option<u64>)>,
    timeout: Option<Duration>,
    is_timed: bool,
    pub wants_log: bool,
    pub wants_progress: bool,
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
    },
    Launch {
        kernel: String,
        geometry: ([u32; 3], [u32; 3], u32),
        repeat: u32,
        arguments: Vec<Argument>,
    },
    ListTests,
    Compile,
}

#[derive(Serialize, Deserialize)]
enum Argument {
    Bytes(Vec<u8>),
    In(String, Form),
    InOut(String, Form),
    Out(String, Form),
}

impl Task {
    /// With its blobs.
    pub fn of(order: &Order) -> Result<(Self, Vec<&[u8]>)> {
        let stays = |what: &str| error!(Usage, "{what} cannot cross to a worker's process");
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
            job::Task::Call(Call { entry, is_test, params, inputs, .. }) => {
                let inputs = inputs.iter().map(|(name, input)| match input {
                    Input::Copied(array) => Ok((name.clone(), Form::of(array, &mut blobs))),
                    Input::Lent { .. } => Err(stays("a loan")),
                });
                Kind::Call {
                    entry: entry.clone(),
                    is_test: *is_test,
                    params: params.clone(),
                    inputs: inputs.collect::<Result<_>>()?,
                }
            }
            job::Task::Launch(Launch { kernel, geometry, repeat, sources, .. }) => {
                let arguments = sources.iter().map(|source| {
                    Ok(match source {
                        Source::Bytes(bytes) => Argument::Bytes(bytes.clone()),
                        Source::In(name, array) => {
                            Argument::In(name.clone(), Form::of(array, &mut blobs))
                        }
                        Source::InOut(name, array) => {
                            Argument::InOut(name.clone(), Form::of(array, &mut blobs))
                        }
                        Source::Out(name, dtype, shape) => {
                            Argument::Out(name.clone(), Form(dtype.to_string(), shape.clone()))
                        }
                        Source::Lent { .. } => return Err(stays("a loan")),
                    })
                });
                let geometry = (geometry.grid, geometry.block, geometry.shared_bytes);
                Kind::Launch {
                    kernel: kernel.clone(),
                    geometry,
                    repeat: *repeat,
                    arguments: arguments.collect::<Result<_>>()?,
                }
            }
            job::Task::ListTests => Kind::ListTests,
            job::Task::Compile => Kind::Compile,
        };
        Ok((Self(kind), blobs))
    }
}

impl Request {
    pub fn new(order: &Order, task: Task, slot: usize, has_code: bool) -> Self {
        let controls = order.controls().cloned().unwrap_or_default();
        Self {
            name: order.name.clone(),
            slot,
            has_code,
            task,
            scrutiny: order.harness.as_ref().map(|Harness(it)| {
                (it.sanitizes, it.times, it.failed_allocation, it.failed_launch)
            }),
            timeout: controls.timeout,
            is_timed: controls.is_timed,
            wants_log: controls.log.is_some(),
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
        let (code, room) =
            (codes.get_mut(self.slot).ok_or_else(|| nonsense("no such slot"))?, &mut { u64::MAX });
        if self.has_code {
            *code = receive_blob(from, room)?.into();
        }
        let controls = Controls { timeout: self.timeout, is_timed: self.is_timed, ..controls };
        let task = match self.task.0 {
            Kind::Call { entry, is_test, params, inputs } => {
                let inputs = inputs
                    .into_iter()
                    .map(|(name, form)| Ok((name, Input::Copied(form.receive(from, room)?))));
                job::Task::Call(Call {
                    entry,
                    is_test,
                    params,
                    inputs: inputs.collect::<io::Result<_>>()?,
                    outputs_in_place: false,
                    controls,
                })
            }
            Kind::Launch { kernel, geometry: (grid, block, shared_bytes), repeat, arguments } => {
                let sources = arguments.into_iter().map(|argument| {
                    Ok(match argument {
                        Argument::Bytes(bytes) => Source::Bytes(bytes),
                        Argument::In(name, form) => Source::In(name, form.receive(from, room)?),
                        Argument::InOut(name, form) => {
                            Source::InOut(name, form.receive(from, room)?)
                        }
                        Argument::Out(name, Form(dtype, shape)) => {
                            Source::Out(name, dtype.parse().map_err(nonsense)?, shape)
                        }
                    })
                });
                let (geometry, sources) =
                    (Geometry { grid, block, shared_bytes }, sources.collect::<io::Result<_>>()?);
                job::Task::Launch(Launch {
                    ptx: code.clone(),
                    kernel,
                    geometry,
                    repeat,
                    sources,
                    controls,
                })
            }
            Kind::ListTests => job::Task::ListTests,
            Kind::Compile => job::Task::Compile,
        };
        let harness = self.scrutiny.map(|(sanitizes, times, failed_allocation, failed_launch)| {
            Harness(Scrutiny { sanitizes, times, failed_allocation, failed_launch })
        });
        Ok(Order { name: self.name, code: code.clone(), task, harness })
    }
}
