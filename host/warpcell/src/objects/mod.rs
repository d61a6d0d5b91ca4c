//! The application's own streams, events and kernels, and their raw handles.

#![expect(unsafe_code, reason = "raw handles come in here")]

mod event;
mod handles;
mod kernel;
mod registry;
mod stream;

pub use self::event::Event;
pub use self::handles::{ContextHandle, EventHandle, KernelHandle, ModuleHandle, StreamHandle};
pub use self::kernel::{Kernel, Module};
pub use self::stream::Stream;
