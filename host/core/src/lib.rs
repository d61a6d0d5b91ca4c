//! One plugin's resources: every call is checked and charged here, and turned into operations in
//! an order that is safe on any device.

#![forbid(unsafe_code)]

mod address;
mod allocate;
mod argument;
mod buffer;
mod cluster;
mod cooperative;
mod copy_batch;
mod event;
mod graph;
mod kernel;
mod kernel_names;
mod launch;
mod library;
mod loan;
mod log;
mod managed;
mod observe;
mod offer;
mod policy;
mod pool;
mod queue;
mod quota;
mod rectangle;
mod repeat;
mod scalars;
mod scope;
mod stream;
mod suggest;
mod table;
mod tensor_map;
mod timing;
mod transfer;
mod units;
mod usage;
mod watchdog;
mod work;

pub use argument::{Argument, Fields};
pub use buffer::Buffer;
pub use event::Event;
pub use graph::{Executable, Graph, NodeId, NodeInfo, Operand};
pub use kernel::{Compiler, Kernel, Module, check_limits};
pub use kernel_names::find_kernel;
pub use library::{Library, parse_ptx};
pub use loan::Detached;
pub use log::{Channel, Log, LogSink, StdoutSink};
pub use observe::{
    BufferPages, Journal, KINDS, MemoryEvent, MemorySample, Operation, Scrutiny, WarningSink,
};
pub use offer::{Guard, Offer, Parameter, Request};
pub use policy::Policy;
pub use queue::{ProgressSink, has_unsettled_work};
pub use quota::{Charge, Meter, Pool, Quotas};
pub use rectangle::Layout;
pub use scalars::ScalarKind;
pub use scope::Scope;
pub use stream::Stream;
pub use suggest::{choices, quoted};
pub use tensor_map::TensorLayout;
pub use units::{Size, parse_duration, parse_size};
pub use usage::Usage;
pub use work::Work;
