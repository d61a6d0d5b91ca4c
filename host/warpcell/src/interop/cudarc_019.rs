//! Contexts, streams and slices of cudarc 0.19, lent by their owners.

#![expect(unsafe_code, reason = "cudarc's objects come in as raw handles")]

use std::any::Any;
use std::mem;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtrMut};
use warpcell_device::{Memory, ensure};

use crate::data::check_size;
use crate::{
    ContextHandle, DType, Device, Element, Event, Place, Result, Stream, StreamHandle, Tensor,
};

impl Device {
    /// The GPU of this context, which then lives as long as the process. It needs the feature `cudarc-019`.
    pub fn from_cudarc_019(context: &Arc<CudaContext>) -> Result<Self> {
        mem::forget(context.clone());
        // SAFETY: the context is never dropped.
        unsafe { Self::from_context(ContextHandle(context.cu_ctx() as u64)) }
    }
}

impl Stream {
    /// Keeps the stream alive. It needs the feature `cudarc-019`.
    pub fn from_cudarc_019(stream: &Arc<CudaStream>) -> Result<Self> {
        let device = Device::from_cudarc_019(stream.context())?;
        // SAFETY: the stream is of this context, and is kept from here on.
        unsafe { Self::import(&device, StreamHandle(stream.cu_stream() as u64)) }
            .inspect(|it| it.keep(stream.clone()))
    }
}

/// The tensor's owner, if it is a `T` that nothing else shares.
fn take_owner<T: Any + Send + Sync>(mut tensor: Tensor) -> Result<T, Box<Tensor>> {
    tensor.owner = match tensor.owner.downcast::<T>().map(Arc::try_unwrap) {
        Ok(Ok(owner)) => return Ok(owner),
        Ok(Err(shared)) => shared,
        Err(other) => other,
    };
    Err(Box::new(tensor))
}

impl Tensor {
    /// Takes the slice. Every use waits for the work that is queued on it so far. It needs the feature `cudarc-019`.
    pub fn from_cudarc_019<T: Element + Send + Sync + 'static>(
        mut slice: CudaSlice<T>,
        shape: &[u64],
    ) -> Result<Self> {
        ensure!(
            T::DTYPE != DType::Bool,
            BadInput,
            "a plugin can write any byte, so lend `u8` and not `bool`"
        );
        check_size(T::DTYPE, shape, slice.num_bytes() as u64)?;
        let (stream, device) = (slice.stream().clone(), Device::from_cudarc_019(slice.context())?);
        let (ours, ready) = (Stream::from_cudarc_019(&stream)?, Event::new(&device, false)?);
        // This has the slice's own stream wait for its uses on others.
        let address = slice.device_ptr_mut(&stream).0;
        ours.record(&ready)?;
        // SAFETY: the slice is this memory, and the host has no reference into it.
        Ok(unsafe { Self::from_raw(&device, Place::Device, address, T::DTYPE, shape, slice) }?
            .after(&ready))
    }

    /// The whole slice that it was made from, for the application's own reads while the tensor lives.
    pub fn as_cudarc_019<T: 'static>(&self) -> Option<&CudaSlice<T>> {
        self.owner.downcast_ref()
    }

    /// Gives back the whole slice that it was made from; or makes one, on this stream, of a call's result in device memory.
    /// Nothing is copied. The tensor comes back if it is neither, if it is of `bool`, or while a clone or a call shares it.
    pub fn into_cudarc_019<T: Element + Send + Sync + 'static>(
        self,
        stream: &Arc<CudaStream>,
    ) -> Result<CudaSlice<T>, Box<Self>> {
        let tensor = match take_owner::<CudaSlice<T>>(self) {
            Ok(slice) => return Ok(slice),
            Err(tensor) => tensor,
        };
        let result = tensor.owner.downcast_ref::<Box<dyn Memory>>().map(|memory| memory.address());
        let fits = (tensor.dtype(), tensor.place(), tensor.device.0.context())
            == (T::DTYPE, Place::Device, stream.context().cu_ctx() as u64);
        if !fits || T::DTYPE == DType::Bool || result != Some(tensor.address()) {
            return Err(tensor);
        }
        let mut bare = (*tensor).clone();
        bare.owner = Arc::new(());
        let len = bare.shape().iter().product::<u64>() as usize;
        match take_owner::<Box<dyn Memory>>(*tensor)?.release() {
            // SAFETY: the block is from a pool, holds this many elements, and has no other owner.
            Ok(address) => Ok(unsafe { stream.upgrade_device_ptr(address, len) }),
            Err(memory) => {
                bare.owner = Arc::new(memory);
                Err(Box::new(bare))
            }
        }
    }
}
