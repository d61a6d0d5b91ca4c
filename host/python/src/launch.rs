//! A bare kernel, and the arguments of a launch that is waited for.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyInt, PyList, PyType};
use warpcell::{DType, Geometry, KernelCode, Launch, TensorMap};

use crate::blocking::detached;
use crate::runtime::Runtime;
use crate::tensor::{Loan, tensor_of_usual};
use crate::torch::Torch;

#[pyclass(frozen)]
pub struct Code(pub KernelCode);

#[pymethods]
impl Code {
    #[new]
    fn new(ptx: &str, name: &str) -> Self {
        Self(KernelCode::new(ptx.as_bytes(), name))
    }

    fn written_parameters(&self, py: Python<'_>) -> PyResult<Vec<bool>> {
        detached(py, || self.0.written_parameters())
    }
}

/// The grid, the block, the bytes of shared memory, the cluster, and whether the launch is cooperative.
#[derive(FromPyObject)]
pub struct Sizes(Three, Three, u32, Option<Three>, bool);

type Three = (u32, u32, u32);

impl From<Sizes> for Geometry {
    fn from(Sizes(grid, block, shared_bytes, cluster, is_cooperative): Sizes) -> Self {
        let (grid, block, cluster) = (grid.into(), block.into(), cluster.map(Into::into));
        Self { grid, block, shared_bytes, cluster, is_cooperative }
    }
}

#[derive(FromPyObject)]
pub struct MapRequest {
    pub loan: Loan,
    box_shape: Vec<u32>,
    shape: Option<Vec<u64>>,
    strides: Option<Vec<u64>>,
    element: Option<String>,
    swizzle: u32,
    promotion: u32,
    nan_fill: bool,
}

impl MapRequest {
    pub fn map(&self) -> TensorMap {
        let map = TensorMap::new(&self.box_shape)
            .swizzle(self.swizzle)
            .promotion(self.promotion)
            .nan_fill(self.nan_fill);
        let map = self.shape.iter().fold(map, |map, shape| map.shape(shape));
        let map = self.strides.iter().fold(map, |map, strides| map.strides(strides));
        self.element.iter().fold(map, TensorMap::element)
    }
}

pub enum Argument<'py> {
    Bytes(Bound<'py, PyBytes>),
    /// A number, with its dtype.
    Scalar(String, Vec<u8>),
    /// The size of a zeroed buffer.
    Scratch(u64),
    Loan(Loan),
    Map(MapRequest),
}

impl<'py> FromPyObject<'_, 'py> for Argument<'py> {
    type Error = PyErr;

    /// A derived conversion would make an exception for each kind that it is not, which takes microseconds.
    fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match given.cast::<PyBytes>() {
            Ok(bytes) => Self::Bytes(bytes.to_owned()),
            Err(_) if given.is_instance_of::<PyInt>() => Self::Scratch(given.extract()?),
            Err(_) if given.len()? == 2 => {
                let (dtype, bytes) = given.extract()?;
                Self::Scalar(dtype, bytes)
            }
            Err(_) if given.len()? == Loan::FIELDS => Self::Loan(given.extract()?),
            Err(_) => Self::Map(given.extract()?),
        })
    }
}

impl Argument<'_> {
    pub fn loan(&self) -> Option<&Loan> {
        match self {
            Self::Loan(loan) | Self::Map(MapRequest { loan, .. }) => Some(loan),
            Self::Bytes(_) | Self::Scalar(..) | Self::Scratch(_) => None,
        }
    }

    pub fn add_to(&self, launch: Launch) -> Launch {
        match self {
            Self::Bytes(bytes) => launch.bytes(bytes.as_bytes()),
            Self::Scalar(dtype, bytes) => {
                launch.with(warpcell::Argument::value(dtype, bytes.clone()))
            }
            Self::Scratch(bytes) => launch.output("scratch", DType::U8, &[*bytes]),
            Self::Loan(loan) => launch.with(loan.argument()),
            Self::Map(request) => launch.tensor_map(request.map(), request.loan.argument()),
        }
    }
}

impl Code {
    pub fn launch(&self, sizes: Sizes, repeat: u32) -> Launch {
        let Geometry { grid, block, shared_bytes, cluster, is_cooperative } = sizes.into();
        let launch = self.0.launch().grid(grid).block(block).shared_bytes(shared_bytes);
        let launch = launch.repeat(repeat).cooperative(is_cooperative);
        cluster.into_iter().fold(launch, Launch::cluster)
    }
}

/// A dtype of the same kind as a scalar of NumPy's. A kernel's launch looks at no more, and asking for its own is slow.
fn kind_of(scalar: &Bound<'_, PyAny>) -> PyResult<&'static str> {
    static INTEGER: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static FLOAT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (py, class) = (scalar.py(), scalar.get_type());
    if class.is_subclass(INTEGER.import(py, "numpy", "integer")?)? {
        return Ok("i64");
    }
    Ok(if class.is_subclass(FLOAT.import(py, "numpy", "floating")?)? { "f64" } else { "bytes" })
}

/// Nothing unless each is a scalar of NumPy's, or a usual tensor of PyTorch's, which may be `writable`.
pub fn with_usual_arguments(
    mut launch: Launch,
    runtime: &Runtime,
    arguments: &Bound<'_, PyList>,
) -> PyResult<Option<Launch>> {
    static SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static WRITABLE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = arguments.py();
    let Some(gpu) = runtime.gpu else { return Ok(None) };
    let Some(torch) = Torch::loaded(py)? else { return Ok(None) };
    let scalar = SCALAR.import(py, "numpy", "generic")?;
    let writable = WRITABLE.import(py, "warpcell._arrays", "Writable")?;
    let mut has_tensor = false;
    for (number, given) in (1..).zip(arguments) {
        if given.get_type().is_subclass(scalar)? {
            let bytes = given.call_method0(intern!(py, "tobytes"))?;
            launch = launch.with(warpcell::Argument::value(kind_of(&given)?, bytes.extract()?));
            continue;
        }
        let is_writable = given.get_type().is(writable);
        let array = if is_writable { given.getattr(intern!(py, "array"))? } else { given };
        let usual = torch.usual(&array, gpu).filter(|it| it.span.is_writable || !is_writable);
        if is_writable && usual.is_some() {
            torch.note_change(&array)?;
        }
        let flat = usual.and_then(|usual| {
            tensor_of_usual(runtime, &usual, &[usual.span.bytes / usual.dtype.size() as u64], array)
        });
        let Some(tensor) = flat else { return Ok(None) };
        let name = format!("argument {number}");
        launch =
            if is_writable { launch.lend_mut(name, &tensor) } else { launch.lend(name, &tensor) };
        has_tensor = true;
    }
    Ok(has_tensor.then_some(launch))
}
