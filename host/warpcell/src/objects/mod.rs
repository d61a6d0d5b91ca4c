//! The application's own streams, events and kernels, and their raw handles.

#![expect(unsafe_code, reason = "raw handles come in here")]

mod event;
mod kernel;
mod registry;
mod stream;

pub use self::event::Event;
pub use self::kernel::{Kernel, Module};
pub use self::stream::Stream;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub u64);
    )*};
}

handles! {
    /// A `CUcontext`, as a number.
    ContextHandle,
    /// A `CUstream`, as a number. On the CPU device, a number that stands for the stream.
    StreamHandle,
    /// A `CUevent`, in the same way.
    EventHandle,
    /// A `CUfunction`, in the same way.
    KernelHandle,
    /// A `CUmodule`, in the same way.
    ModuleHandle,
}
