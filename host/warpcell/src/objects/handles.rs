//! The driver's raw handles, as numbers.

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
