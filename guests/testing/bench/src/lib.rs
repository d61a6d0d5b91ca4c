//! The plugin's side of the benchmark. Most entries do one thing `count` times, with what `set-up` made.

use std::cell::{Cell, RefCell};

use warpcell_sdk::prelude::*;

entries!(
    set_up,
    launch,
    launch_anew,
    launch_by_address,
    launch_by_address_anew,
    replay,
    allocate,
    upload,
    download,
    prefetch,
    serve,
    build_a_graph,
    hold_buffers
);

const THREADS: u32 = 32;
const GRAPH_NODES: u32 = 100;
const MIB: u64 = 1 << 20;

struct Axpy {
    stream: Stream,
    kernel: Kernel,
    buffers: [Buffer<f32>; 2],
}

impl Axpy {
    fn new(len: u64) -> Result<Self> {
        let (stream, kernel) =
            (Stream::main()?, Module::load(include_str!("axpy.ptx"))?.kernel("axpy")?);
        Ok(Self { buffers: [stream.alloc(len)?, stream.alloc(len)?], stream, kernel })
    }

    fn launch(&self, on: &Stream, len: u32) -> Result {
        let [y, x] = &self.buffers;
        on.launch(&self.kernel, Geometry::new(len.div_ceil(THREADS), THREADS), (y, x, 2.0_f32, len))
    }

    fn graph(&self, nodes: u32) -> Result<Executable> {
        Graph::from_fn(|on| (0..nodes).try_for_each(|_| self.launch(on, THREADS)))?.instantiate()
    }
}

struct Kept {
    axpy: Axpy,
    /// Those of the kernel's two buffers.
    addresses: [u64; 2],
    graph: Executable,
    host: RefCell<Vec<u8>>,
    device: Buffer<u8>,
    views: Vec<Buffer<u8>>,
}

thread_local! {
    static KEPT: RefCell<Option<Kept>> = const { RefCell::new(None) };
}

fn set_up(call: &Call) -> Result {
    let (axpy, bytes) = (Axpy::new(THREADS.into())?, call.param_or("bytes", 0_u64)?);
    let (graph, device) = (axpy.graph(GRAPH_NODES)?, axpy.stream.alloc(bytes)?);
    let managed = axpy.stream.alloc_managed::<u8>(MIB)?;
    let views = (0..16)
        .map(|index| managed.slice(index << 16..(index << 16) + 4096))
        .collect::<Result<_>>()?;
    let addresses = [axpy.buffers[0].address()?, axpy.buffers[1].address()?];
    KEPT.set(Some(Kept {
        axpy,
        addresses,
        graph,
        host: vec![1; bytes as usize].into(),
        device,
        views,
    }));
    Ok(())
}

fn repeat(call: &Call, work: impl Fn(&Kept, &Stream) -> Result) -> Result {
    let count: u32 = call.param("count")?;
    KEPT.with_borrow(|kept| {
        let kept = kept.as_ref().ok_or_else(|| Error::failed("`set-up` comes first"))?;
        (0..count).try_for_each(|_| work(kept, &kept.axpy.stream))
    })
}

fn launch(call: &Call) -> Result {
    repeat(call, |kept, stream| kept.axpy.launch(stream, THREADS))
}

/// Each launch has a scalar that no earlier one had.
fn launch_anew(call: &Call) -> Result {
    let scale = Cell::new(0.0_f32);
    repeat(call, |kept, stream| {
        let Axpy { kernel, buffers: [y, x], .. } = &kept.axpy;
        scale.set(scale.get() + 1.0);
        stream.launch(kernel, Geometry::new(1, THREADS), (y, x, scale.get(), THREADS))
    })
}

fn launch_by_address(call: &Call) -> Result {
    repeat_by_address(call, 0.0)
}

fn launch_by_address_anew(call: &Call) -> Result {
    repeat_by_address(call, 1.0)
}

/// The scalar of each launch is `step` more than that of the last.
fn repeat_by_address(call: &Call, step: f32) -> Result {
    let scale = Cell::new(2.0_f32);
    repeat(call, |kept, stream| {
        scale.set(scale.get() + step);
        let [y, x] = kept.addresses;
        let words = [y, x, u64::from(THREADS) << 32 | u64::from(scale.get().to_bits())];
        let parameters = warpcell_sdk::bytemuck::bytes_of(&words);
        stream.launch_by_address(&kept.axpy.kernel, Geometry::new(1, THREADS), parameters)
    })
}

fn replay(call: &Call) -> Result {
    repeat(call, |kept, stream| kept.graph.launch(stream))
}

fn allocate(call: &Call) -> Result {
    repeat(call, |_, stream| stream.alloc::<u8>(MIB).map(drop))
}

fn upload(call: &Call) -> Result {
    repeat(call, |kept, stream| stream.upload(&kept.device, &kept.host.borrow()))
}

fn download(call: &Call) -> Result {
    repeat(call, |kept, stream| stream.download_into(&kept.device, &mut kept.host.borrow_mut()))
}

fn prefetch(call: &Call) -> Result {
    repeat(call, |kept, stream| stream.prefetch_batch(&kept.views, &[Location::Device]))
}

/// One launch on new buffers of `len` floats.
fn serve(call: &Call) -> Result {
    let len: u32 = call.param("len")?;
    let axpy = Axpy::new(len.into())?;
    axpy.launch(&axpy.stream, len)
}

fn build_a_graph(call: &Call) -> Result {
    let axpy = Axpy::new(THREADS.into())?;
    axpy.graph(call.param("count")?)?.launch(&axpy.stream)
}

fn hold_buffers(call: &Call) -> Result {
    let (stream, count) = (Stream::main()?, call.param::<u32>("count")?);
    let buffers: Vec<Buffer<u32>> = (0..count).map(|_| stream.alloc(64)).collect::<Result<_>>()?;
    buffers.iter().try_for_each(|buffer| stream.fill(buffer, 1))
}
