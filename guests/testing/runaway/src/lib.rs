//! Each entry tries to take time or room without end, or to break the Wasm side's rules. Each first
//! takes device memory and names it as an output, so tests can see that both are taken back.

use std::hint::black_box;
use std::mem::forget;

use warpcell_sdk::bindings::warpcell::gpu::memory;
use warpcell_sdk::prelude::*;
use wasip2::clocks::monotonic_clock;

entries!(
    loops,
    sleeps,
    sleeps_until,
    naps,
    grows_memory,
    recurses,
    panics,
    floods_log,
    floods_stdout,
    opens_handles,
    opens_wasi_handles,
    keeps_errors,
    opens_streams,
    allocates,
    records_nodes,
    loads_modules,
    gives_results,
    gives_one_buffer_often,
    uses_a_dropped_handle,
    waits_for_a_kernel,
    fills_the_queue,
    leaves_a_kernel_running,
    loops_in_a_graph,
    crowds_the_device,
    launches_the_largest_grid,
    queues_many_kernels,
    queues_short_kernels,
    floods_printf,
    prints_slowly,
    snoops
);

const PTX: &str = include_str!("kernels.ptx");

fn start(call: &Call) -> Result<(Stream, Buffer<u32>)> {
    start_with(call, || Ok(()))
}

/// A test cancels at the word "started". An allocation between the launch and that word could wait in the driver, behind
/// another test's module load, until the kernel had ended.
fn start_with(call: &Call, launch: impl FnOnce() -> Result) -> Result<(Stream, Buffer<u32>)> {
    let stream = Stream::main()?;
    let buffer = stream.alloc::<u32>(1 << 18)?;
    forget(buffer.slice(..)?);
    call.set_output("loot", &buffer, &[buffer.len()])?;
    launch()?;
    log("started");
    Ok((stream, buffer))
}

fn forever<T>(call: &Call, mut step: impl FnMut(&Stream, &Buffer<u32>) -> Result<T>) -> Result {
    let (stream, buffer) = start(call)?;
    loop {
        forget(black_box(step(&stream, &buffer)?));
    }
}

fn loops(call: &Call) -> Result {
    forever(call, |_, _| Ok(()))
}

fn sleeps(call: &Call) -> Result {
    start(call)?;
    monotonic_clock::subscribe_duration(u64::MAX).block();
    Ok(())
}

fn sleeps_until(call: &Call) -> Result {
    start(call)?;
    wasip2::io::poll::poll(&[&monotonic_clock::subscribe_instant(u64::MAX / 2)]);
    Ok(())
}

/// A sleep within the deadline is no fault.
fn naps(_: &Call) -> Result {
    let before = monotonic_clock::now();
    monotonic_clock::subscribe_duration(10_000_000).block();
    ensure!(monotonic_clock::now() - before >= 10_000_000, "the sleep was cut short");
    wasip2::cli::stdout::get_stdout().blocking_write_and_flush(b"awake")?;
    Ok(())
}

fn grows_memory(call: &Call) -> Result {
    forever(call, |_, _| Ok(Vec::<u8>::with_capacity(16 << 20)))
}

fn recurses(call: &Call) -> Result {
    fn deeper(depth: u64) -> u64 {
        if black_box(false) { depth } else { black_box(deeper(depth + 1)) + 1 }
    }
    start(call)?;
    call.set_value("depth", deeper(0))
}

fn panics(call: &Call) -> Result {
    start(call)?;
    panic!("\x1b[2Jcleared\x07");
}

fn floods_log(call: &Call) -> Result {
    forever(call, |_, _| {
        log("x".repeat(1000));
        Ok(())
    })
}

fn floods_stdout(call: &Call) -> Result {
    let stdout = wasip2::cli::stdout::get_stdout();
    forever(call, |_, _| Ok(stdout.blocking_write_and_flush(&[b'x'; 4096]).is_ok()))
}

fn opens_handles(call: &Call) -> Result {
    forever(call, |_, buffer| buffer.slice(..))
}

fn opens_wasi_handles(call: &Call) -> Result {
    forever(call, |_, _| Ok(monotonic_clock::subscribe_duration(1)))
}

fn keeps_errors(call: &Call) -> Result {
    forever(call, |_, buffer| Ok(buffer.slice(..u64::MAX)))
}

fn opens_streams(call: &Call) -> Result {
    forever(call, |_, _| Stream::new())
}

fn allocates(call: &Call) -> Result {
    forever(call, |stream, _| stream.alloc::<u8>(8 << 20))
}

fn records_nodes(call: &Call) -> Result {
    let recording = Graph::new()?.record(&[])?;
    forever(call, |_, buffer| recording.fill(buffer, 1))
}

fn loads_modules(call: &Call) -> Result {
    forever(call, |_, _| Module::load(PTX))
}

fn gives_results(call: &Call) -> Result {
    let mut names = 0..;
    forever(call, |_, _| call.set_value(&format!("{:?}", names.next()), 1))
}

fn gives_one_buffer_often(call: &Call) -> Result {
    let mut names = 0..;
    forever(call, |_, buffer| {
        call.set_output(&format!("{:?}", names.next()), buffer, &[buffer.len()])
    })
}

fn uses_a_dropped_handle(call: &Call) -> Result {
    use warpcell_sdk::bindings::warpcell::gpu::streams;
    start(call)?;
    let buffer = streams::Stream::main().and_then(|stream| stream.alloc_device(8));
    let handle = buffer.map_err(|error| Error::failed(error.message()))?.handle();
    // SAFETY: none is claimed. The handle has just been dropped, which the host must notice.
    let stale = unsafe { memory::Buffer::from_handle(handle) };
    call.set_value("size", stale.size())
}

/// The word that a kernel sets if it is not stopped. A test lends it, to look at it after the call has failed.
fn finished(call: &Call) -> Result<Buffer<u32>> {
    call.input::<u32>("finished").map(|lent| lent.buffer).or_else(|_| Stream::main()?.alloc(1))
}

fn start_spinning(call: &Call) -> Result<(Stream, Buffer<u32>)> {
    let spin = Module::load(PTX)?.kernel("spin")?;
    let (stream, buffer) = (Stream::main()?, Stream::main()?.alloc::<u32>(1)?);
    let (finished, milliseconds) = (finished(call)?, call.param_or("milliseconds", 2000_u32)?);
    let arguments = (&finished, &buffer, milliseconds);
    start_with(call, || stream.launch(&spin, Geometry::new(1, 1), arguments))
}

fn waits_for_a_kernel(call: &Call) -> Result {
    let (stream, _) = start_spinning(call)?;
    // The error is swallowed, and the call must fail all the same.
    drop(stream.synchronize());
    Ok(())
}

fn fills_the_queue(call: &Call) -> Result {
    let (stream, buffer) = start_spinning(call)?;
    loop {
        stream.fill(&buffer, 1)?;
    }
}

fn leaves_a_kernel_running(call: &Call) -> Result {
    start_spinning(call).map(drop)
}

fn loops_in_a_graph(call: &Call) -> Result {
    let keep_going = Module::load(PTX)?.kernel("keep_going")?;
    let stream = Stream::main()?;
    let (go_on, since) = (stream.alloc_from(&[1_u32])?, stream.alloc::<u64>(1)?);
    let milliseconds = call.param_or("milliseconds", 2000_u32)?;
    let finished = finished(call)?;
    let body = Graph::from_fn(|on| {
        on.launch(&keep_going, Geometry::new(1, 1), (&finished, &go_on, &since, milliseconds))
    })?;
    let executable = Graph::from_fn(|on| on.add_while(&go_on, &body))?.instantiate()?;
    start(call)?;
    executable.launch(&stream)
}

fn crowd(call: &Call, blocks: u32, launches: u32) -> Result {
    let (crowd, stream) = (Module::load(PTX)?.kernel("crowd")?, Stream::main()?);
    let (since, milliseconds) = (stream.alloc::<u64>(1)?, call.param_or("milliseconds", 2000_u32)?);
    let finished = finished(call)?;
    let launch =
        || stream.launch(&crowd, Geometry::new(blocks, 1024), (&finished, &since, milliseconds));
    start_with(call, launch)?;
    (1..launches).try_for_each(|_| launch())
}

fn crowds_the_device(call: &Call) -> Result {
    crowd(call, 10_000, 1)
}

fn queues_many_kernels(call: &Call) -> Result {
    crowd(call, 500, 5000)
}

fn launches_the_largest_grid(call: &Call) -> Result {
    let drudge = Module::load(PTX)?.kernel("drudge")?;
    let stream = Stream::main()?;
    let buffer = stream.alloc::<u32>(1)?;
    let (threads, shared_bytes) =
        (call.param_or("threads", 1024_u32)?, call.param_or("shared", 0_u32)?);
    let blocks = (1 << 23) / (1 + threads / 512 + (shared_bytes >> 15));
    let geometry = Geometry::new(blocks, threads).with_shared_bytes(shared_bytes);
    // Recording compiles its variant, which is then not part of what is stopped.
    Graph::from_fn(|on| on.launch(&drudge, geometry, (&buffer, &buffer, 3_u32)))?;
    let finished = finished(call)?;
    start(call)?;
    [&buffer, &buffer, &buffer, &buffer, &finished]
        .into_iter()
        .try_for_each(|at_its_end| stream.launch(&drudge, geometry, (at_its_end, &buffer, 3_u32)))
}

/// All of them together end within a few seconds.
fn queues_short_kernels(call: &Call) -> Result {
    let (scatter, stream) = (Module::load(PTX)?.kernel("scatter")?, Stream::main()?);
    let steps = call.param::<u32>("steps")?;
    let (words, launches) = match call.param_or("pinned", 0_u32)? {
        0 => (stream.alloc::<u32>(1 << 28)?, (100_000 / steps).min(2000)),
        _ => (stream.alloc_pinned::<u32>(1 << 24)?, 2),
    };
    let geometry = Geometry::new(call.param::<u32>("blocks")?, 1024);
    let launch = || stream.launch(&scatter, geometry, (&words, words.len() as u32 - 1, steps));
    launch().and_then(|()| stream.synchronize())?;
    start(call)?;
    (0..launches).try_for_each(|_| launch())
}

fn floods_printf(call: &Call) -> Result {
    let chatter = Module::load(PTX)?.kernel("chatter")?;
    start(call)?.0.launch(&chatter, Geometry::new(1, 32), (1000_u32,))
}

fn prints_slowly(call: &Call) -> Result {
    let (drone, stream) = (Module::load(PTX)?.kernel("drone")?, Stream::main()?);
    let text = stream.alloc_from(&[[b'a'; 4000].as_slice(), &[0]].concat())?;
    let launch = |on: &Stream| on.launch(&drone, Geometry::new(1, 1), (&text, 200_u32));
    // Recording compiles it, which is then not part of what is stopped.
    Graph::from_fn(launch)?;
    start(call)?;
    launch(&stream)
}

/// Passes if WASI shows it nothing of the host.
fn snoops(_: &Call) -> Result {
    use wasip2::sockets::network::IpAddressFamily::Ipv4;
    assert!(wasip2::cli::environment::get_environment().is_empty());
    assert!(wasip2::cli::environment::get_arguments().is_empty());
    assert!(wasip2::filesystem::preopens::get_directories().is_empty());
    assert!(wasip2::sockets::tcp_create_socket::create_tcp_socket(Ipv4).is_err());
    assert!(wasip2::sockets::udp_create_socket::create_udp_socket(Ipv4).is_err());
    assert!(wasip2::cli::stdin::get_stdin().blocking_read(1).is_err());
    Ok(())
}
