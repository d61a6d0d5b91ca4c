//! Tensors, to and from DLPack's capsules and the array interfaces.

#![expect(unsafe_code, reason = "other libraries' memory comes in here")]

use std::ffi::CStr;
use std::ptr::NonNull;

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpcell::{Argument, Device, Place, Value};
use warpcell_jobs::Failure;

use crate::blocking::{detached, raise, raise_failure};
use crate::runtime::Runtime;
use crate::torch::{Torch, Usual};

const VERSIONED: &CStr = c"dltensor_versioned";
const LEGACY: &CStr = c"dltensor";
const PLACES: [(Place, &str); 4] = [
    (Place::Host, "host"),
    (Place::Pinned, "pinned"),
    (Place::Managed, "managed"),
    (Place::Device, "device"),
];

/// A name, a tensor, and whether it may be written.
#[derive(FromPyObject)]
pub struct Loan(pub String, pub Py<Tensor>, pub bool);

impl Loan {
    pub const FIELDS: usize = 3;

    pub fn is_torchs(&self) -> bool {
        self.1.get().follows_torch
    }

    pub fn argument(&self) -> Argument {
        match self {
            Self(name, lent, true) => Argument::lend_mut(name, &lent.get().tensor),
            Self(name, lent, false) => Argument::lend(name, &lent.get().tensor),
        }
    }
}

#[pyclass(frozen)]
pub struct Tensor {
    pub tensor: warpcell::Tensor,
    /// It is PyTorch's device memory, so a call that borrows it must first wait for PyTorch's current stream.
    follows_torch: bool,
}

impl From<warpcell::Tensor> for Tensor {
    fn from(tensor: warpcell::Tensor) -> Self {
        Self { tensor, follows_torch: false }
    }
}

impl Tensor {
    /// By way of DLPack, whose deleter lets the default stream's work end first. `__cuda_array_interface__` needs that too.
    pub fn of_result(tensor: &warpcell::Tensor) -> warpcell::Result<Self> {
        // SAFETY: it was exported just now, for this consumer alone.
        unsafe { warpcell::Tensor::from_dlpack(tensor.device(), tensor.to_dlpack()?) }
            .map(Self::from)
    }
}

/// `usual` is what was read from `owner`. The call that borrows the result must wait for PyTorch's stream.
pub fn tensor_of_usual(
    runtime: &Runtime,
    usual: &Usual,
    shape: &[u64],
    owner: Bound<'_, PyAny>,
) -> Option<warpcell::Tensor> {
    let (device, address) = (runtime.runtime.device(), usual.span.address);
    // SAFETY: a tensor of PyTorch's keeps its memory.
    unsafe {
        warpcell::Tensor::from_raw(
            device,
            Place::Device,
            address,
            usual.dtype,
            shape,
            owner.unbind(),
        )
    }
    .ok()
}

fn place_named(name: &str) -> PyResult<Place> {
    let found = PLACES.iter().find(|(_, known)| *known == name);
    found
        .map(|(place, _)| *place)
        .ok_or_else(|| PyValueError::new_err(format!("there is no place `{name}`")))
}

/// A consumer renames the capsule that it takes over. One that nobody took is taken here, to be dropped.
unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    let Ok(device) = Device::open("cpu") else { return };
    // SAFETY: Python passes a live capsule, and one of either name still owns its managed tensor.
    unsafe {
        let unused = |name: &CStr| {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0)
                .then(|| NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr())))?
        };
        drop(unused(VERSIONED).map(|managed| warpcell::Tensor::from_dlpack(&device, managed)));
        drop(unused(LEGACY).map(|managed| warpcell::Tensor::from_legacy_dlpack(&device, managed)));
    }
}

#[pymethods]
impl Tensor {
    #[staticmethod]
    fn from_capsule(
        runtime: &Runtime,
        capsule: &Bound<'_, PyCapsule>,
        is_for_writing: bool,
    ) -> PyResult<Self> {
        let is_versioned = capsule.is_valid_checked(Some(VERSIONED));
        let (name, used) = if is_versioned {
            (VERSIONED, c"used_dltensor_versioned")
        } else {
            (LEGACY, c"used_dltensor")
        };
        let (device, managed) = (runtime.runtime.device(), capsule.pointer_checked(Some(name))?);
        // SAFETY: the name says what the capsule holds.
        if is_for_writing && is_versioned && unsafe { warpcell::Tensor::is_dlpack_a_copy(managed) }
        {
            let refusal = Failure::bad_input(
                "its library gave a copy of the array, so changes would be lost",
            );
            return Err(raise_failure(capsule.py(), refusal));
        }
        // SAFETY: the name says what the capsule holds, and the new one, which is static, that it is now ours.
        let tensor = unsafe {
            ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
            if is_versioned {
                warpcell::Tensor::from_dlpack(device, managed)
            } else {
                warpcell::Tensor::from_legacy_dlpack(device, managed)
            }
        };
        tensor.map(Self::from).map_err(|error| raise(capsule.py(), &error, Vec::new()))
    }

    #[staticmethod]
    fn from_address(
        runtime: &Runtime,
        place: &str,
        data: (u64, bool),
        dtype: &str,
        shape: Vec<u64>,
        owner: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (py, place, (address, is_read_only)) = (owner.py(), place_named(place)?, data);
        // SAFETY: an array interface holds for as long as its object lives.
        let describe = |dtype| unsafe {
            warpcell::Tensor::from_raw(
                runtime.runtime.device(),
                place,
                address,
                dtype,
                &shape,
                owner.unbind(),
            )
        };
        let tensor =
            dtype.parse().and_then(describe).map_err(|error| raise(py, &error, Vec::new()))?;
        Ok(Self::from(if is_read_only { tensor.read_only() } else { tensor }))
    }

    /// Nothing unless it is a usual tensor of PyTorch's on the runtime's GPU, which autograd lets it lend so.
    #[staticmethod]
    fn from_usual(
        runtime: &Runtime,
        given: Bound<'_, PyAny>,
        is_for_writing: bool,
    ) -> PyResult<Option<Self>> {
        let py = given.py();
        let Some(gpu) = runtime.gpu else { return Ok(None) };
        let usual = Torch::loaded(py)?.and_then(|torch| torch.usual(&given, gpu));
        let Some(usual) = usual.filter(|it| it.span.is_writable || !is_for_writing) else {
            return Ok(None);
        };
        let Ok(shape) = given.getattr(pyo3::intern!(py, "shape")) else { return Ok(None) };
        let tensor = tensor_of_usual(runtime, &usual, &shape.extract::<Vec<u64>>()?, given);
        Ok(tensor.map(|tensor| Self { tensor, follows_torch: true }))
    }

    /// The same memory, which must be of that kind too.
    fn seen_as(&self, py: Python<'_>, place: &str) -> PyResult<Self> {
        let (it, place) = (&self.tensor, place_named(place)?);
        // SAFETY: the Python side asks only for a kind that the memory is of, and the clone keeps it.
        let seen = unsafe {
            warpcell::Tensor::from_raw(
                it.device(),
                place,
                it.address(),
                it.dtype(),
                it.shape(),
                it.clone(),
            )
        };
        let seen = seen.map_err(|error| raise(py, &error, Vec::new()))?;
        Ok(Self::from(if it.is_writable() { seen } else { seen.read_only() }))
    }

    fn copy_to(&self, py: Python<'_>, to_device: bool) -> PyResult<Self> {
        detached(py, || match (self.tensor.device(), self.tensor.to_array()?) {
            (device, array) if to_device => {
                Self::of_result(&warpcell::Tensor::upload(device, &array)?)
            }
            (device, array) => warpcell::Tensor::from_array(device, array).map(Self::from),
        })
    }

    fn to_capsule<'py>(
        &self,
        py: Python<'py>,
        is_versioned: bool,
        is_copy: bool,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (name, managed) = if is_versioned {
            (VERSIONED, self.tensor.to_flagged_dlpack(is_copy))
        } else {
            (LEGACY, self.tensor.to_legacy_dlpack())
        };
        let managed = managed.map_err(|error| raise(py, &error, Vec::new()))?;
        // SAFETY: the managed tensor is of the form that the name says, and `destroy` may run on any thread.
        unsafe { PyCapsule::new_with_pointer_and_destructor(py, managed, name, Some(destroy)) }
    }

    fn dlpack_device(&self) -> (i32, i32) {
        self.tensor.dlpack_device()
    }

    fn device(&self) -> &str {
        self.tensor.device().name()
    }

    fn dtype(&self) -> String {
        self.tensor.dtype().to_string()
    }

    fn shape(&self) -> Vec<u64> {
        self.tensor.shape().to_vec()
    }

    fn place(&self) -> Option<&str> {
        PLACES.iter().find(|(place, _)| *place == self.tensor.place()).map(|(_, name)| *name)
    }

    /// Whether the host may touch it at any time. Under WSL, managed memory faults while any kernel runs.
    fn is_open_to_host(&self) -> bool {
        match self.tensor.place() {
            Place::Managed => self
                .tensor
                .device()
                .properties()
                .contains(&("concurrent-managed-access", Value::Bool(true))),
            place => place != Place::Device,
        }
    }

    /// As the array interfaces have it: the address, and whether it is read-only.
    fn data(&self) -> (u64, bool) {
        (self.tensor.address(), !self.tensor.is_writable())
    }
}
