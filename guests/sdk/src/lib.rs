//! Write Warpcell plugins in Rust. Build the crate as a `cdylib` for `wasm32-unknown-unknown`.
//!
//! The manual's page on writing a plugin has a whole example. The comments in `wit/` say what each
//! operation checks, and when it blocks.

#![warn(missing_docs)]

mod batch;
mod buffer;
mod call;
pub mod device;
mod element;
mod error;
mod event;
mod export;
mod fields;
mod graph;
mod kernel;
mod keyed;
mod landing;
mod managed;
mod node_info;
mod pool;
mod rectangle;
mod scalars;
mod stream;
mod tensor_map;
#[doc(hidden)]
pub mod testing;

pub use batch::Buffers;
pub use buffer::Buffer;
pub use bytemuck::{self, Pod};
pub use call::{Array, Call, IntoValue, log};
pub use element::{Bool, Element, F8E4M3, F8E5M2};
pub use error::{Context, Error, Result, ensure_refused};
pub use event::{Event, EventOptions};
#[doc(hidden)]
pub use export::run_entry;
pub use fields::Fields;
pub use graph::{Executable, Graph, Node};
pub use half::{bf16, f16};
pub use kernel::{Argument, Arguments, ByValue, Dims, Geometry, Kernel, Module};
pub use node_info::{NodeInfo, Operand};
pub use pool::Pool;
pub use rectangle::Rectangle;
pub use stream::Stream;
pub use tensor_map::{TensorLayout, TensorMap};
pub use warpcell_sdk_macros::test;
pub use wit::managed::Advice;
pub use wit::memory::Location;

use bindings::warpcell::gpu as wit;

/// The raw bindings of the WIT.
#[expect(missing_docs, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "tested-plugin",
        additional_derives: [PartialEq],
        additional_derives_ignore: ["argument", "array", "fields", "operand"],
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "::warpcell_sdk::bindings",
    });
}

/// All that most plugins need.
pub mod prelude {
    pub use crate::{
        Advice, Array, Buffer, Call, Context, Error, Event, Executable, Fields, Geometry, Graph,
        Kernel, Location, Module, Node, Pool, Rectangle, Result, Stream, TensorLayout, device,
        ensure, ensure_eq, ensure_refused, entries, log,
    };
}
