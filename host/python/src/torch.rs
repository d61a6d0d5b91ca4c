//! The usual PyTorch tensor, read through its own attributes. DLPack would take longer than a launch does.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use warpcell::{DType, DeviceSpan, StreamHandle};

/// PyTorch's names for the types of Warpcell.
const DTYPES: [&str; 15] = [
    "float32",
    "bfloat16",
    "float16",
    "int64",
    "int32",
    "float64",
    "bool",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "uint32",
    "uint64",
    "float8_e4m3fn",
    "float8_e5m2",
];

pub struct Torch {
    /// A subclass may mean anything by its attributes, so only these two count as usual.
    classes: [Py<PyType>; 2],
    dtypes: Vec<(Py<PyAny>, DType)>,
    /// `torch._C`, which has a far quicker way to the current stream than `torch.cuda` has.
    core: Py<PyAny>,
    /// The module `torch.autograd.graph`, which is told of each writable loan.
    autograd_graph: Py<PyAny>,
}

/// A tensor on a GPU, in C order with no gaps.
pub struct Usual {
    /// It is writable unless the tensor requires a gradient.
    pub span: DeviceSpan,
    pub dtype: DType,
}

impl Torch {
    /// Nothing until the application has imported PyTorch.
    pub fn loaded(py: Python<'_>) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        if TORCH.get(py).is_none() && !py.import("sys")?.getattr("modules")?.contains("torch")? {
            return Ok(None);
        }
        TORCH.get_or_try_init(py, || Self::read(py.import("torch")?.as_any())).map(Some)
    }

    fn read(torch: &Bound<'_, PyAny>) -> PyResult<Self> {
        let class = |module: &Bound<'_, PyAny>, name| -> PyResult<Py<PyType>> {
            Ok(module.getattr(name)?.cast_into()?.unbind())
        };
        let dtype = |name: &&str| Some((torch.getattr(*name).ok()?.unbind(), name.parse().ok()?));
        Ok(Self {
            classes: [class(torch, "Tensor")?, class(&torch.getattr("nn")?, "Parameter")?],
            dtypes: DTYPES.iter().filter_map(dtype).collect(),
            core: torch.getattr("_C")?.unbind(),
            autograd_graph: torch.getattr("autograd")?.getattr("graph")?.unbind(),
        })
    }

    /// Nothing for any other object, which the slower ways then take or refuse.
    pub fn usual(&self, tensor: &Bound<'_, PyAny>, gpu: i32) -> Option<Usual> {
        let py = tensor.py();
        let class = tensor.get_type();
        self.classes.iter().any(|usual| class.is(usual)).then_some(())?;
        let flag = |flag: PyResult<Bound<'_, PyAny>>| flag.ok()?.is_truthy().ok();
        let is_usual = flag(tensor.getattr(intern!(py, "is_cuda")))?
            && tensor.call_method0(intern!(py, "get_device")).ok()?.extract::<i32>().ok()? == gpu
            && flag(tensor.call_method0(intern!(py, "is_contiguous")))?
            && !flag(tensor.call_method0(intern!(py, "is_neg")))?;
        is_usual.then_some(())?;
        let theirs = tensor.getattr(intern!(py, "dtype")).ok()?;
        let dtype = self.dtypes.iter().find(|(known, _)| theirs.is(known))?.1;
        let span = DeviceSpan {
            address: tensor.call_method0(intern!(py, "data_ptr")).ok()?.extract().ok()?,
            bytes: tensor.getattr(intern!(py, "nbytes")).ok()?.extract().ok()?,
            is_writable: !flag(tensor.getattr(intern!(py, "requires_grad")))?,
        };
        (span.address != 0).then_some(Usual { span, dtype })
    }

    /// Has autograd refuse a backward pass that needs the tensor's old values.
    pub fn note_change(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = tensor.py();
        self.autograd_graph.call_method1(py, intern!(py, "increment_version"), (tensor,)).map(drop)
    }

    pub fn is_grad_enabled(&self, py: Python<'_>) -> PyResult<bool> {
        self.core.bind(py).call_method0(intern!(py, "is_grad_enabled"))?.is_truthy()
    }

    pub fn current_stream(&self, py: Python<'_>, gpu: i32) -> PyResult<StreamHandle> {
        let asking = intern!(py, "_cuda_getCurrentRawStream");
        self.core.bind(py).call_method1(asking, (gpu,))?.extract().map(StreamHandle)
    }
}
