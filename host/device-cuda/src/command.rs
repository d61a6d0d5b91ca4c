//! Turns an operation into what the driver can do, the same way for a stream and for a graph.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;
use smallvec::SmallVec;
use warpcell_device::{
    Block, Capability, Geometry, Kind, Launch, Op, Pattern, Result, Rows, Tally, View, downcast,
    error,
};

use crate::code::ParamStarts;
use crate::code::{Function, Loaded};
use crate::driver::Raw;
use crate::event::CudaEvent;
use crate::gpu::Gpu;
use crate::launch::CudaLaunch;

/// The driver refuses pitches that do not fit in an `int`.
const MAX_PITCH: u64 = i32::MAX as u64;
/// The driver copies and fills many short rows far more slowly than a kernel does.
const MAX_ROWS: u64 = 1 << 16;
const HELPER_BLOCK: u32 = 256;

pub(crate) struct Helpers {
    fill: Function,
    copy: Function,
    /// Missing if the driver has no conditional nodes.
    conditions: Option<ConditionKernels>,
}

struct ConditionKernels {
    set_condition: Function,
    count_pass: Function,
}

impl ConditionKernels {
    fn load(gpu: &'static Gpu) -> Result<Self> {
        let module = Loaded::from_ptx(gpu, include_str!("condition.ptx"), 0)?;
        let set_condition = module.clone().function("set_condition")?;
        Ok(Self { set_condition, count_pass: module.function("count_pass")? })
    }

    fn of(gpu: &Gpu) -> Result<&Self> {
        let kernels = helpers(gpu)?.conditions.as_ref();
        kernels.ok_or_else(|| error!(Unsupported, "the driver has no conditional nodes"))
    }
}

impl Helpers {
    pub fn load(gpu: &'static Gpu) -> Result<Self> {
        let module = Loaded::from_ptx(gpu, include_str!("helpers.ptx"), 0)?;
        let has_conditions = gpu.info.has(Capability::ConditionalNodes);
        Ok(Self {
            fill: module.clone().function("fill")?,
            copy: module.function("copy")?,
            conditions: has_conditions.then(|| ConditionKernels::load(gpu)).transpose()?,
        })
    }
}

/// Rows of bytes, by address.
#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub address: u64,
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
    pub kind: Kind,
    /// The driver's copies and fills would look its address up.
    is_lent: bool,
}

impl Area {
    pub fn line(address: u64, size: u64, kind: Kind) -> Self {
        Self { address, width: size, height: 1, pitch: size, kind, is_lent: false }
    }

    pub fn part(view: &View, offset: usize, size: usize) -> Self {
        Self {
            is_lent: view.block.is_lent,
            ..Self::line(view.address() + offset as u64, size as u64, view.block.kind)
        }
    }

    fn suits_driver(&self, place: Place) -> bool {
        let is_plain = self.height == 1 || (self.pitch <= MAX_PITCH && self.height <= MAX_ROWS);
        is_plain
            && !self.is_lent
            && match self.kind {
                Kind::Device | Kind::Pinned(_) => true,
                Kind::Managed => place == Place::Stream,
                // A copy from it would block the caller.
                Kind::Pageable => false,
            }
    }
}

impl From<&Rows> for Area {
    fn from(rows: &Rows) -> Self {
        let Rows { width, height, pitch, .. } = *rows;
        let Block { kind, is_lent, .. } = *rows.view.block;
        Self { address: rows.view.address(), width, height, pitch, kind, is_lent }
    }
}

/// Graphs restrict copy and fill nodes on managed memory, so there kernels do that work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Stream,
    Graph,
}

pub(crate) struct KernelCall {
    function: Raw<sys::CUfunction>,
    pub geometry: Geometry,
    params: SmallVec<[u8; 256]>,
    param_starts: ParamStarts,
}

impl KernelCall {
    pub fn new(launch: &dyn Launch) -> Result<Self> {
        let launch = downcast::<CudaLaunch>(launch as &dyn Any)?;
        let params = SmallVec::from_slice(launch.params());
        Ok(Self {
            function: launch.function(),
            geometry: launch.geometry(),
            params,
            param_starts: launch.param_starts().clone(),
        })
    }

    /// The pointers in the node's parameters are valid only inside `apply`.
    pub fn with_params<T>(&self, apply: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        with_node_params(self.function, self.geometry, &self.params, &self.param_starts, apply)
    }
}

/// Describes a launch as the driver does. The pointers in that are valid only inside `apply`.
#[inline]
pub(crate) fn with_node_params<T>(
    function: Raw<sys::CUfunction>,
    geometry: Geometry,
    params: &[u8],
    starts: &ParamStarts,
    apply: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T,
) -> T {
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    let mut size = params.len();
    // One buffer with its size: the driver cannot read more than there is.
    let mut extra: [*mut c_void; 5] = [
        ptr::without_provenance_mut(BUFFER_POINTER),
        params.as_ptr().cast_mut().cast(),
        ptr::without_provenance_mut(BUFFER_SIZE),
        (&raw mut size).cast(),
        ptr::null_mut(),
    ];
    let place = |start: &u32| params[*start as usize..].as_ptr().cast_mut().cast::<c_void>();
    let mut each =
        starts.if_needed(geometry).map(|starts| Vec::from_iter(starts.iter().map(place)));
    let Geometry { grid, block, shared_bytes, .. } = geometry;
    apply(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: function.0,
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: shared_bytes,
        kernelParams: each.as_mut().map_or(ptr::null_mut(), Vec::as_mut_ptr),
        extra: if params.is_empty() || each.is_some() {
            ptr::null_mut()
        } else {
            extra.as_mut_ptr()
        },
        kern: ptr::null_mut(),
        ctx: ptr::null_mut(),
    })
}

#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(crate) enum Command {
    Empty,
    Kernel(KernelCall),
    Copy {
        target: Area,
        source: Area,
    },
    /// The pattern has at most four bytes.
    Fill {
        target: Area,
        pattern: Pattern,
    },
    Record(sys::CUevent),
    Wait(sys::CUevent),
}

impl Command {
    pub fn new(gpu: &Gpu, op: &Op, place: Place) -> Result<Self> {
        Ok(match op {
            Op::Empty => Self::Empty,
            Op::Launch(launch) => Self::Kernel(KernelCall::new(launch.as_ref())?),
            Op::Copy { target, source } => Self::copy(gpu, target.into(), source.into(), place)?,
            Op::Fill { target, pattern } => Self::fill(gpu, target.into(), *pattern, place)?,
            Op::Record(event) => Self::Record(CudaEvent::raw_of(event.as_ref())?),
            Op::Wait(event) => Self::Wait(CudaEvent::raw_of(event.as_ref())?),
            Op::CopyBatch(_) | Op::Migrate(_) | Op::Conditional(_) => {
                return Err(error!(DeviceError, "the operation is not one command"));
            }
        })
    }

    pub fn copy(gpu: &Gpu, target: Area, source: Area, place: Place) -> Result<Self> {
        // The driver copies from host to host on the caller's thread, after waiting for the stream.
        let stays_on_host =
            matches!((target.kind, source.kind), (Kind::Pinned(_), Kind::Pinned(_)));
        if target.suits_driver(place) && source.suits_driver(place) && !stays_on_host {
            return Ok(Self::Copy { target, source });
        }
        let bits = target.address | target.pitch | source.address | source.pitch | target.width;
        let unit = [16, 4].into_iter().find(|unit| bits.is_multiple_of(*unit)).unwrap_or(1);
        let (width, height) = (target.width / unit, target.height);
        let params =
            [target.address, target.pitch, source.address, source.pitch, width, height, unit];
        Ok(Self::helper(gpu, &helpers(gpu)?.copy, [width, height], &params))
    }

    pub fn fill(gpu: &Gpu, target: Area, pattern: Pattern, place: Place) -> Result<Self> {
        let unit = pattern.bytes().len() as u64;
        if unit <= 4 && target.suits_driver(place) {
            return Ok(Self::Fill { target, pattern });
        }
        // The widest stores that the addresses allow.
        let (unit, value) = match (target.address | target.pitch | target.width).is_multiple_of(8) {
            true => (8, pattern.value() * (u64::MAX / (u64::MAX >> (64 - 8 * unit)))),
            false => (unit, pattern.value()),
        };
        let (width, height) = (target.width / unit, target.height);
        let params = [target.address, target.pitch, width, height, unit, value];
        Ok(Self::helper(gpu, &helpers(gpu)?.fill, [width, height], &params))
    }

    /// `params` are all but the last of the kernel's, in `condition.cu`.
    pub fn set_condition(gpu: &Gpu, params: [u64; 5], pass: &Tally) -> Result<Self> {
        let kernel = &ConditionKernels::of(gpu)?.set_condition;
        Ok(Self::helper(gpu, kernel, [pass.len() as u64, 1], &[&params[..], pass].concat()))
    }

    /// Adds to the tally at the address `total`.
    pub fn count_pass(gpu: &Gpu, total: u64, pass: &Tally) -> Result<Self> {
        let kernel = &ConditionKernels::of(gpu)?.count_pass;
        Ok(Self::helper(gpu, kernel, [pass.len() as u64, 1], &[&[total][..], pass].concat()))
    }

    fn helper(gpu: &Gpu, kernel: &Function, [width, height]: [u64; 2], params: &[u64]) -> Self {
        let most_blocks = u64::from(gpu.info.multiprocessors) * 32;
        let across = width.div_ceil(HELPER_BLOCK.into()).clamp(1, most_blocks);
        let columns = width.clamp(1, HELPER_BLOCK.into());
        let rows = height.clamp(1, u64::from(HELPER_BLOCK) / columns);
        let down = height.div_ceil(rows).clamp(1, most_blocks / across);
        let grid = [across as u32, down as u32, 1];
        Self::Kernel(KernelCall {
            function: kernel.raw,
            geometry: Geometry::new(grid, [columns as u32, rows as u32, 1], 0),
            params: params.iter().flat_map(|param| param.to_le_bytes()).collect(),
            param_starts: ParamStarts::default(),
        })
    }
}

fn helpers(gpu: &Gpu) -> Result<&Helpers> {
    gpu.helpers.get().ok_or_else(|| error!(DeviceError, "the GPU is still being opened"))
}

/// The driver's description of a copy, whose addresses say what memory they are in.
pub(crate) fn copy_params(target: &Area, source: &Area) -> sys::CUDA_MEMCPY3D {
    let unified = sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED;
    let pitch = |area: &Area| if area.height == 1 { 0 } else { area.pitch as usize };
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: unified,
        srcHost: ptr::null(),
        srcDevice: source.address,
        srcArray: ptr::null_mut(),
        reserved0: ptr::null_mut(),
        srcPitch: pitch(source),
        srcHeight: 0,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: unified,
        dstHost: ptr::null_mut(),
        dstDevice: target.address,
        dstArray: ptr::null_mut(),
        reserved1: ptr::null_mut(),
        dstPitch: pitch(target),
        dstHeight: 0,
        WidthInBytes: target.width as usize,
        Height: target.height as usize,
        Depth: 1,
    }
}
