//! WASI 0.2 with clocks, random numbers and a bounded stdout and stderr, and nothing else.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use warpcell_core::{Channel, Log, Scope};
use warpcell_device::Watch;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView, async_trait};

/// Small enough that making this many random bytes cannot outlast a deadline by much.
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_WRITE_BYTES: usize = 64 << 10;

pub(crate) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    /// The running call's watch. A sleep may have been set up in an earlier one.
    watch: Arc<Mutex<Watch>>,
}

impl Wasi {
    pub fn new(scope: &Scope) -> Self {
        let context = WasiCtx::builder()
            .stdout(LogStream(scope.log.clone(), Channel::Stdout))
            .stderr(LogStream(scope.log.clone(), Channel::Stderr))
            .max_random_size(MAX_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(scope.policy.handles as usize);
        Self { context, table, watch: Arc::new(Mutex::new(scope.watch().clone())) }
    }

    pub fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.table }
    }

    /// Makes sleeps end when this watch trips.
    pub fn follow(&self, watch: &Watch) {
        *self.watch.lock() = watch.clone();
    }

    fn sleep(&mut self, nanoseconds: u64) -> wasmtime::Result<(Resource<DynPollable>,)> {
        let length = Duration::from_nanos(nanoseconds);
        let sleep =
            self.table.push(Sleep { since: Instant::now(), length, watch: self.watch.clone() })?;
        Ok((wasmtime_wasi::p2::subscribe(&mut self.table, sleep)?,))
    }
}

pub(crate) fn add_to_linker<T: WasiView>(
    linker: &mut Linker<T>,
    wasi: fn(&mut T) -> &mut Wasi,
) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // Epochs do not interrupt a host call, so the stock sleeps would outlast the deadline.
    linker.allow_shadowing(true);
    let mut clock = linker.instance("wasi:clocks/monotonic-clock@0.2.12")?;
    clock.func_wrap(
        "subscribe-duration",
        move |mut store: StoreContextMut<'_, T>, (length,): (u64,)| {
            wasi(store.data_mut()).sleep(length)
        },
    )?;
    clock.func_wrap(
        "subscribe-instant",
        move |mut store: StoreContextMut<'_, T>, (when,): (u64,)| {
            let now = monotonic_clock::Host::now(&mut store.data_mut().clocks())?;
            wasi(store.data_mut()).sleep(when.saturating_sub(now))
        },
    )
}

/// Ends early when the watch trips. The plugin is then stopped at its next tick.
struct Sleep {
    since: Instant,
    length: Duration,
    watch: Arc<Mutex<Watch>>,
}

#[async_trait]
impl Pollable for Sleep {
    async fn ready(&mut self) {
        loop {
            let left = self.length.saturating_sub(self.since.elapsed());
            if left.is_zero() || self.watch.lock().check().is_err() {
                return;
            }
            tokio::time::sleep(left.min(Watch::INTERVAL)).await;
        }
    }
}

#[derive(Clone)]
struct LogStream(Arc<Log>, Channel);

impl LogStream {
    fn append(&self, bytes: &[u8]) -> warpcell_device::Result<()> {
        self.0.write(self.1, bytes);
        self.0.check()
    }
}

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes).map_err(|error| StreamError::Trap(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }

    /// The stock method allocates the length that it is given.
    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        if count > MAX_WRITE_BYTES {
            return Err(StreamError::trap("more zeroes than `check-write` allowed"));
        }
        self.write(vec![0; count].into())
    }
}

impl AsyncWrite for LogStream {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
