//! Launches on PyTorch's own streams, with no wait. Triton's go this way.

#![expect(unsafe_code, reason = "Python gives streams as numbers")]

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use warpcell::{DType, DeviceSpan, Geometry, LaunchQueue, Place, QueuedArgument, StreamHandle};

use crate::blocking::{raise, refuse_a_fork};
use crate::interruption::{cancel_by_signal, interruptibly, is_interrupting};
use crate::launch::{Argument, Code, MapRequest, Sizes};
use crate::runtime::Runtime;
use crate::tensor::Loan;
use crate::torch::{Torch, Usual};

/// A queue keeps this many lines until somebody takes them. Each of its instances has `limits.log` anew.
const MAX_LINES: usize = 1 << 16;

/// What a compiled kernel takes at one position: its name, its kind, and what its address or its value is a multiple of.
///
/// A kind is `constant`, a dtype, or `*` and a dtype.
#[derive(FromPyObject)]
struct Declared(String, String, u64);

enum Parameter {
    /// The kernel has it built in.
    Constant,
    Pointer {
        name: String,
        dtype: DType,
        alignment: u64,
    },
    Scalar {
        dtype: DType,
        divisor: i64,
    },
}

/// What every launch of one compiled kernel has in common.
#[pyclass(frozen)]
pub struct Signature {
    code: Py<Code>,
    /// Those of a launch of one program.
    sizes: Geometry,
    parameters: Vec<Parameter>,
    /// How many null pointers follow them.
    hidden_pointers: usize,
}

#[pymethods]
impl Signature {
    #[new]
    fn new(
        code: Py<Code>,
        sizes: Sizes,
        declared: Vec<Declared>,
        hidden_pointers: usize,
    ) -> PyResult<Self> {
        let parameter = |Declared(name, kind, multiple): Declared| {
            Ok(match kind.strip_prefix('*') {
                _ if kind == "constant" => Parameter::Constant,
                Some(dtype) => {
                    Parameter::Pointer { name, dtype: dtype.parse()?, alignment: multiple }
                }
                None => Parameter::Scalar { dtype: kind.parse()?, divisor: multiple as i64 },
            })
        };
        let parameters = declared.into_iter().map(parameter).collect::<warpcell::Result<_>>();
        let parameters = parameters.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Self { code, sizes: sizes.into(), parameters, hidden_pointers })
    }
}

/// An argument that is ready to be queued.
enum Ready<'a> {
    /// Its bytes, and how many of them count.
    Scalar([u8; 8], usize),
    Memory(&'a str, DeviceSpan),
}

/// Nothing for a value or a type that is not the usual one.
fn scalar_bits(value: &Bound<'_, PyAny>, dtype: DType, divisor: i64) -> Option<u64> {
    let integer = || value.extract::<i64>().ok().filter(|it| it.checked_rem(divisor) == Some(0));
    match dtype {
        DType::I32 => integer().filter(|it| i32::try_from(*it).is_ok()).map(i64::cast_unsigned),
        DType::I64 => integer().map(i64::cast_unsigned),
        DType::Bool => value.extract::<bool>().ok().map(u64::from),
        DType::F32 => value.extract::<f32>().ok().map(|it| it.to_bits().into()),
        DType::F64 => value.extract::<f64>().ok().map(f64::to_bits),
        _ => None,
    }
}

impl Signature {
    /// Nothing unless every argument is of the usual kind, and suits its parameter.
    fn ready(
        &self,
        torch: &Torch,
        gpu: i32,
        given: &Bound<'_, PyTuple>,
    ) -> Option<SmallVec<[Ready<'_>; 16]>> {
        (given.len() == self.parameters.len()).then_some(())?;
        let mut ready = SmallVec::new();
        for (parameter, value) in self.parameters.iter().zip(given.iter_borrowed()) {
            match parameter {
                Parameter::Constant => {}
                Parameter::Scalar { dtype, divisor } => {
                    let bits = scalar_bits(&value, *dtype, *divisor)?;
                    ready.push(Ready::Scalar(bits.to_le_bytes(), dtype.size()));
                }
                Parameter::Pointer { name, dtype: wanted, alignment } => {
                    let Usual { mut span, dtype } = torch.usual(&value, gpu)?;
                    (dtype == *wanted && span.address.is_multiple_of(*alignment)).then_some(())?;
                    span.is_writable =
                        span.is_writable || !torch.is_grad_enabled(given.py()).ok()?;
                    ready.push(Ready::Memory(name, span));
                }
            }
        }
        ready.extend((0..self.hidden_pointers).map(|_| Ready::Scalar([0; 8], 8)));
        Some(ready)
    }
}

#[pyclass(frozen)]
pub struct Queue {
    queue: LaunchQueue,
    gpu: i32,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Queue {
    fn submit(
        &self,
        py: Python<'_>,
        code: &Code,
        sizes: Geometry,
        stream: u64,
        arguments: &[QueuedArgument<'_>],
    ) -> PyResult<()> {
        // SAFETY: the stream is PyTorch's, which keeps its streams for good. The memory is of its tensors, which it hands out again
        // only in that stream's order, as for any kernel.
        let launch =
            || unsafe { self.queue.launch(&code.0, sizes, StreamHandle(stream), arguments) };
        use_queue(py, launch)
    }
}

fn use_queue(py: Python<'_>, work: impl FnOnce() -> warpcell::Result<()> + Send) -> PyResult<()> {
    refuse_a_fork()?;
    // The work that was interrupted may hold the queue's lock.
    if is_interrupting() {
        return Err(PyRuntimeError::new_err(
            "a signal's handler cannot launch or wait during a wait",
        ));
    }
    interruptibly(py, work)?.map_err(|error| raise(py, &error, Vec::new()))
}

fn span_of(Loan(_, tensor, is_writable): &Loan) -> PyResult<DeviceSpan> {
    let tensor = &tensor.get().tensor;
    if tensor.place() != Place::Device || (*is_writable && !tensor.is_writable()) {
        return Err(PyValueError::new_err("only device memory can be lent to a queued launch"));
    }
    let bytes = tensor.shape().iter().product::<u64>() * tensor.dtype().size() as u64;
    Ok(DeviceSpan { address: tensor.address(), bytes, is_writable: *is_writable })
}

#[pymethods]
impl Queue {
    #[new]
    fn new(runtime: &Runtime) -> PyResult<Self> {
        let gpu = runtime.gpu.ok_or_else(|| PyValueError::new_err("a queue needs a GPU"))?;
        let lines = Arc::new(Mutex::new(Vec::new()));
        let kept = lines.clone();
        let log = move |line: &str| {
            let mut kept = kept.lock();
            if kept.len() < MAX_LINES {
                kept.push(line.to_owned());
            }
        };
        let queue = LaunchQueue::new(runtime.runtime.clone(), cancel_by_signal, log);
        Ok(Self { queue, gpu, lines })
    }

    /// Queues a launch of this many programs, and says so, if its arguments are of the usual kinds.
    fn launch_usual(
        &self,
        signature: &Signature,
        programs: (u32, u32, u32),
        stream: u64,
        given: &Bound<'_, PyTuple>,
    ) -> PyResult<bool> {
        let py = given.py();
        let ready = Torch::loaded(py)?.and_then(|torch| signature.ready(torch, self.gpu, given));
        let Some(ready) = ready else { return Ok(false) };
        let arguments: SmallVec<[_; 16]> = (ready.iter())
            .map(|argument| match argument {
                Ready::Scalar(bytes, size) => QueuedArgument::Bytes(&bytes[..*size]),
                Ready::Memory(name, span) => QueuedArgument::Memory(name, *span),
            })
            .collect();
        let (mut sizes, programs) = (signature.sizes, <[u32; 3]>::from(programs));
        sizes.grid = std::array::from_fn(|axis| sizes.grid[axis].saturating_mul(programs[axis]));
        self.submit(py, signature.code.get(), sizes, stream, &arguments).map(|()| true)
    }

    /// Queues a launch whose arrays are all of PyTorch's device memory.
    fn launch(
        &self,
        py: Python<'_>,
        code: &Code,
        sizes: Sizes,
        stream: u64,
        given: Vec<Argument<'_>>,
    ) -> PyResult<()> {
        let map_of =
            |it: &Argument<'_>| if let Argument::Map(it) = it { Some(it.map()) } else { None };
        let maps = Vec::from_iter(given.iter().map(map_of));
        let arguments = given.iter().zip(&maps).map(|argument| {
            Ok(match argument {
                (Argument::Bytes(bytes), _) => QueuedArgument::Bytes(bytes.as_bytes()),
                (Argument::Loan(loan), _) => QueuedArgument::Memory(&loan.0, span_of(loan)?),
                (Argument::Map(MapRequest { loan, .. }), Some(map)) => {
                    QueuedArgument::Map(&loan.0, span_of(loan)?, map)
                }
                _ => return Err(PyValueError::new_err("a queued launch brings its own scratch")),
            })
        });
        self.submit(py, code, sizes.into(), stream, &arguments.collect::<PyResult<Vec<_>>>()?)
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        use_queue(py, || self.queue.wait())
    }

    /// What kernels have printed since this was last asked.
    fn take_lines(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock())
    }
}
