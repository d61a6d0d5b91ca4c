//! Kernels that the application offers by name. A plugin chooses their arguments, so each is either fenced or
//! guarded by the application.

use std::fmt::Write;
use std::sync::Arc;

use warpcell_device::{self as device, Geometry, Result, ensure, error};
use warpcell_ptx::{self as ptx, Signature};

use crate::library::Parsed;
use crate::{Argument, find_kernel};

/// Says why a launch is refused.
pub type Guard = Box<dyn Fn(&Request<'_>) -> Result<(), String> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Value,
    Reads,
    Writes,
}

/// One parameter of a trusted kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    role: Role,
    size: usize,
    align: usize,
}

impl Parameter {
    const fn new<T>(role: Role) -> Self {
        Self { role, size: size_of::<T>(), align: align_of::<T>() }
    }

    /// A number or a struct with no pointer in it. The plugin may give any bits.
    pub const fn value<T>() -> Self {
        Self::new::<T>(Role::Value)
    }

    /// A pointer to aligned `T`s, which the kernel only reads.
    pub const fn reads<T>() -> Self {
        Self::new::<T>(Role::Reads)
    }

    /// A pointer to aligned `T`s, which it may write too.
    pub const fn writes<T>() -> Self {
        Self::new::<T>(Role::Writes)
    }

    /// The size and alignment of the parameter itself.
    fn layout(&self) -> (usize, usize) {
        if self.role == Role::Value { (self.size, self.align) } else { (8, 8) }
    }

    fn admit(&self, argument: &Argument<'_>) -> Result<()> {
        match (self.role, argument) {
            (Role::Value, Argument::Bytes(bytes)) if bytes.len() == self.size => Ok(()),
            (Role::Value, _) => {
                Err(error!(InvalidArgument, "it must be a value of {} bytes", self.size))
            }
            (role, Argument::View(buffer)) => {
                ensure!(
                    role == Role::Reads || buffer.is_writable(),
                    ReadOnly,
                    "this view of {buffer} is read-only"
                );
                let align = self.align as u64;
                ensure!(
                    buffer.aligned_offset()?.is_multiple_of(align),
                    Misaligned,
                    "this view of {buffer} is not aligned to {align} bytes"
                );
                Ok(())
            }
            _ => Err(error!(InvalidArgument, "it must be a view of a buffer")),
        }
    }
}

/// A launch of a trusted kernel that a plugin asks for. Each argument is of its [`Parameter`]'s kind.
pub struct Request<'a> {
    geometry: Geometry,
    parameters: &'a [Parameter],
    arguments: &'a [Argument<'a>],
}

impl Request<'_> {
    /// The blocks in the grid.
    pub fn grid(&self) -> [u32; 3] {
        self.geometry.grid
    }

    /// The threads in a block.
    pub fn block(&self) -> [u32; 3] {
        self.geometry.block
    }

    /// The dynamic shared memory of a block.
    pub fn shared_bytes(&self) -> u32 {
        self.geometry.shared_bytes
    }

    /// The whole elements behind the pointer at this position; 0 if it is not a pointer.
    pub fn elements(&self, position: usize) -> u64 {
        let Some(Argument::View(buffer)) = self.arguments.get(position) else { return 0 };
        buffer.size() / self.parameters[position].size.max(1) as u64
    }

    /// The bytes of the value at this position; none if it is not a value.
    pub fn bytes(&self, position: usize) -> &[u8] {
        if let Some(Argument::Bytes(bytes)) = self.arguments.get(position) { bytes } else { &[] }
    }

    /// Those bytes as an unsigned number, so that a negative one is large. `u64::MAX` if they are not one.
    pub fn unsigned(&self, position: usize) -> u64 {
        match self.bytes(position) {
            bytes if matches!(bytes.len(), 1..=8) => {
                bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
            }
            _ => u64::MAX,
        }
    }
}

pub(crate) struct Trusted {
    pub on_device: Arc<dyn device::Kernel>,
    parameters: Vec<Parameter>,
    guard: Guard,
}

pub struct Offer {
    pub name: String,
    /// For a trusted kernel, an empty one with the same signature.
    pub(crate) parsed: Arc<Parsed>,
    pub(crate) index: usize,
    pub(crate) trusted: Option<Trusted>,
}

impl Offer {
    pub fn fenced(name: &str, source: &[u8], kernel: &str) -> Result<Self> {
        let parsed = Arc::new(Parsed::new(source)?);
        let index = find_kernel(&parsed.ptx, kernel)?;
        parsed.verify(index)?;
        Ok(Self { name: name.into(), parsed, index, trusted: None })
    }

    /// `known` is the kernel's signature, if its PTX was seen.
    pub fn trusted(
        name: &str,
        on_device: Arc<dyn device::Kernel>,
        known: Option<&Signature>,
        parameters: &[Parameter],
        guard: Guard,
    ) -> Result<Self> {
        let mut text = String::from(".version 8.0 .target sm_70 .address_size 64 .entry offered(");
        for (position, (size, align)) in parameters.iter().map(Parameter::layout).enumerate() {
            let comma = if position > 0 { "," } else { "" };
            _ = write!(text, "{comma} .param .align {align} .b8 p{position}[{size}]");
        }
        let parsed = Parsed::new(format!("{text}) {{ ret; }}").as_bytes()).map_err(|cause| {
            error!(InvalidArgument, "these cannot be a kernel's parameters: {cause}")
        })?;
        let places = |params: &[ptx::Param]| {
            Vec::from_iter(params.iter().map(|it| it.offset..it.offset + it.size))
        };
        if let Some(known) = known {
            let (real, declared) = (places(&known.params), places(&parsed.ptx.kernels()[0].params));
            ensure!(
                real == declared,
                InvalidArgument,
                "the kernel's parameters lie at {real:?}, and those declared at {declared:?}"
            );
        }
        let trusted = Trusted { on_device, parameters: parameters.to_vec(), guard };
        Ok(Self { name: name.into(), parsed: Arc::new(parsed), index: 0, trusted: Some(trusted) })
    }

    pub(crate) fn admit(&self, geometry: Geometry, arguments: &[Argument<'_>]) -> Result<()> {
        let Some(Trusted { parameters, guard, .. }) = &self.trusted else { return Ok(()) };
        let (expected, given) = (parameters.len(), arguments.len());
        ensure!(
            expected == given,
            InvalidArgument,
            "it has {expected} parameters and was given {given} arguments"
        );
        for (number, (parameter, argument)) in (1..).zip(parameters.iter().zip(arguments)) {
            parameter
                .admit(argument)
                .map_err(|error| error.context(format_args!("argument {number}")))?;
        }
        guard(&Request { geometry, parameters, arguments }).map_err(|reason| {
            error!(InvalidArgument, "the application refuses this launch: {reason}")
        })
    }
}
