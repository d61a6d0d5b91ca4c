use bytemuck::Pod;

use crate::keyed::{Keyed, Word};
use crate::scalars::{CheckedScalars, Scalars};
use crate::wit::kernels as raw;
use crate::{Buffer, Element, Error, Result, wit};

/// Loaded PTX.
pub struct Module(pub(crate) raw::Module);

impl Module {
    /// Parses and loads PTX text, such as that from `include_str!`.
    pub fn load(ptx: impl AsRef<[u8]>) -> Result<Self> {
        raw::Module::load(ptx.as_ref()).map(Self).map_err(Error)
    }

    /// Compiles and loads CUDA C++. It needs the capability `compile`.
    pub fn compile(source: &str) -> Result<Self> {
        raw::Module::compile(source).map(Self).map_err(Error)
    }

    /// Equal for two handles to one module.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// The names of its kernels.
    pub fn kernel_names(&self) -> Vec<String> {
        self.0.kernel_names()
    }

    /// Finds a kernel by name. It keeps the module alive.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0.kernel(name).map(Kernel::new).map_err(Error)
    }

    /// A view of a `__device__`, `__constant__` or `__managed__` variable, by its name in the PTX. It keeps the
    /// module alive.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        Buffer::<u8>::new(wit::addresses::variable(&self.0, name))?.cast()
    }
}

/// A kernel, ready to launch.
pub struct Kernel(pub(crate) Keyed<raw::Kernel>, CheckedScalars);

impl Kernel {
    pub(crate) fn new(handle: raw::Kernel) -> Self {
        Self(Keyed::new(handle), CheckedScalars::default())
    }

    #[inline]
    pub(crate) fn check_scalars(&self, arguments: &impl Arguments) {
        self.1.check(&self.0, arguments.scalars());
    }

    /// A kernel that the application offers.
    pub fn offered(name: &str) -> Result<Self> {
        raw::offered(name).map(Self::new).map_err(Error)
    }

    /// The names of all that it offers.
    pub fn offered_names() -> Vec<String> {
        raw::offered_names()
    }

    /// Equal for two handles to one kernel.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// The name in the PTX.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// The size of each parameter in bytes.
    pub fn parameter_sizes(&self) -> Vec<u32> {
        self.0.parameter_sizes()
    }

    /// Where each parameter starts, in bytes.
    pub fn parameter_offsets(&self) -> Vec<u32> {
        self.0.parameter_offsets()
    }

    /// The module that it came from.
    pub fn module(&self) -> Result<Module> {
        self.0.module().map(Module).map_err(Error)
    }

    /// A figure such as `max-threads-per-block`, `registers`, `static-shared`, `max-dynamic-shared`
    /// or `local`, if this device has it.
    pub fn attribute(&self, name: &str) -> Option<u64> {
        self.0.attribute(name)
    }

    /// How many blocks of this size one multiprocessor can run at once.
    pub fn occupancy(&self, threads_per_block: u32, shared_bytes: u32) -> Result<u32> {
        self.0.occupancy(threads_per_block, shared_bytes).map_err(Error)
    }

    /// The same kernel, whose launches group their blocks into clusters of this size, of at most 8. One with
    /// `__cluster_dims__` needs no such call. It needs the capability `clusters`.
    pub fn with_cluster(&self, size: impl Dims<u32>) -> Result<Self> {
        let [x, y, z] = size.xyz();
        self.0.with_cluster(raw::Dim3 { x, y, z }).map(Self::new).map_err(Error)
    }

    /// The same kernel, whose launches run all of their blocks at once, so that those can meet at a grid barrier.
    /// It needs the capability `cooperative-launch`.
    pub fn cooperative(&self) -> Result<Self> {
        self.0.cooperative().map(Self::new).map_err(Error)
    }

    /// How many of its clusters the whole device can run at once, with blocks of this size.
    pub fn cluster_occupancy(&self, threads_per_block: u32, shared_bytes: u32) -> Result<u32> {
        self.0.cluster_occupancy(threads_per_block, shared_bytes).map_err(Error)
    }
}

/// One, two or three dimensions: `256`, `[32, 8]` or `[8, 8, 4]`.
pub trait Dims<T> {
    /// Fills the missing dimensions with 1.
    fn xyz(self) -> [T; 3];
}

macro_rules! dims {
    ($($type:ty),*) => {$(
        impl Dims<$type> for $type {
            fn xyz(self) -> [$type; 3] {
                [self, 1, 1]
            }
        }

        impl Dims<$type> for [$type; 2] {
            fn xyz(self) -> [$type; 3] {
                [self[0], self[1], 1]
            }
        }

        impl Dims<$type> for [$type; 3] {
            fn xyz(self) -> [$type; 3] {
                self
            }
        }
    )*};
}

dims!(u32, u64);

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Geometry {
    /// As in CUDA's `<<<grid, block>>>`.
    pub fn new(grid: impl Dims<u32>, block: impl Dims<u32>) -> Self {
        Self { grid: grid.xyz(), block: block.xyz(), shared_bytes: 0 }
    }

    /// The smallest grid, of one block or more, with a thread for each of `items`.
    pub fn covering(items: impl Dims<u64>, block: impl Dims<u32>) -> Self {
        let (items, block) = (items.xyz(), block.xyz());
        let blocks = |axis: usize| items[axis].div_ceil(block[axis].max(1).into()).max(1);
        Self::new([0, 1, 2].map(|axis| u32::try_from(blocks(axis)).unwrap_or(u32::MAX)), block)
    }

    /// Sets the dynamic shared memory.
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    pub(crate) fn raw(self) -> raw::Geometry {
        let dim3 = |[x, y, z]: [u32; 3]| raw::Dim3 { x, y, z };
        raw::Geometry {
            grid: dim3(self.grid),
            block: dim3(self.block),
            shared_bytes: self.shared_bytes,
        }
    }
}

/// One argument of a launch: a number, `&Buffer<T>` for a pointer, `Option<&Buffer<T>>` for one
/// that may be null, [`ByValue`] for a struct, [`Fields`](crate::Fields) for one that holds pointers, or a
/// [`TensorMap`](crate::TensorMap).
pub trait Argument {
    /// Converts it.
    fn to_raw(&self) -> raw::Argument<'_>;

    /// The same for the fastest way to launch, if it fits in a word.
    #[doc(hidden)]
    fn to_word(&self) -> Option<Word> {
        None
    }

    /// Whether it is a float or an integer.
    #[doc(hidden)]
    fn scalar(&self) -> Scalars {
        Scalars::default()
    }
}

/// Passes a `#[repr(C)]` struct or an array by value.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

impl<T: Pod> Argument for ByValue<T> {
    fn to_raw(&self) -> raw::Argument<'_> {
        raw::Argument::Bytes(bytemuck::bytes_of(&self.0).to_vec())
    }

    fn to_word(&self) -> Option<Word> {
        Word::of_bytes(bytemuck::bytes_of(&self.0))
    }
}

impl<T: Element> Argument for T {
    fn to_raw(&self) -> raw::Argument<'_> {
        raw::Argument::Bytes(bytemuck::bytes_of(self).to_vec())
    }

    fn to_word(&self) -> Option<Word> {
        Word::of_bytes(bytemuck::bytes_of(self))
    }

    fn scalar(&self) -> Scalars {
        const { Scalars::one(T::DTYPE) }
    }
}

impl<T> Argument for &Buffer<T> {
    fn to_raw(&self) -> raw::Argument<'_> {
        raw::Argument::View(&self.raw)
    }

    fn to_word(&self) -> Option<Word> {
        Some(Word::of_view(&self.raw))
    }
}

impl<T> Argument for Option<&Buffer<T>> {
    fn to_raw(&self) -> raw::Argument<'_> {
        self.as_ref().map_or_else(|| raw::Argument::Bytes(vec![0; 8]), Argument::to_raw)
    }

    fn to_word(&self) -> Option<Word> {
        self.as_ref().map_or(Word::of_bytes(&[0; 8]), Argument::to_word)
    }
}

/// All arguments of a launch: a tuple of up to 16, or a slice of `&dyn Argument`.
pub trait Arguments {
    /// Converts them for the length of one call.
    fn with_raw<R>(&self, call: impl FnOnce(&[raw::Argument<'_>]) -> R) -> R;

    /// The same as words and their sizes, if every one of them fits in a word.
    #[doc(hidden)]
    fn with_words<R>(&self, _call: impl FnOnce(&[u64], &[u8]) -> R) -> Option<R> {
        None
    }

    /// Which of them are floats, and which integers.
    #[doc(hidden)]
    fn scalars(&self) -> Scalars {
        Scalars::default()
    }
}

impl Arguments for &[&dyn Argument] {
    fn with_raw<R>(&self, call: impl FnOnce(&[raw::Argument<'_>]) -> R) -> R {
        call(&self.iter().map(|argument| argument.to_raw()).collect::<Vec<_>>())
    }

    fn scalars(&self) -> Scalars {
        Scalars::of(self.iter().map(|argument| argument.scalar()))
    }
}

macro_rules! tuples {
    () => {
        impl Arguments for () {
            fn with_raw<R>(&self, call: impl FnOnce(&[raw::Argument<'_>]) -> R) -> R {
                call(&[])
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Argument, $($rest: Argument),*> Arguments for ($first, $($rest,)*) {
            #[expect(non_snake_case, reason = "the names of the types serve for the values")]
            fn with_raw<R>(&self, call: impl FnOnce(&[raw::Argument<'_>]) -> R) -> R {
                let ($first, $($rest,)*) = self;
                call(&[$first.to_raw(), $($rest.to_raw()),*])
            }

            #[expect(non_snake_case, reason = "the names of the types serve for the values")]
            fn with_words<R>(&self, call: impl FnOnce(&[u64], &[u8]) -> R) -> Option<R> {
                let ($first, $($rest,)*) = self;
                let words = [$first.to_word()?, $($rest.to_word()?),*];
                Some(call(&words.map(|word| word.bits), &words.map(|word| word.size)))
            }

            #[expect(non_snake_case, reason = "the names of the types serve for the values")]
            #[inline]
            fn scalars(&self) -> Scalars {
                let ($first, $($rest,)*) = self;
                Scalars::of([$first.scalar(), $($rest.scalar()),*])
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
