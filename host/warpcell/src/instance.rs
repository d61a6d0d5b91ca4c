//! An instance, and the course of a call.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use tracing::Span;
use tracing::field::Empty;
use warpcell_core::{choices, quoted};
use warpcell_device::{self as inner, error};

use crate::wasm::Running;
use crate::{Call, Output, Pending, Result, Stream, Usage};

/// A plugin's running copy, with its own memory and quotas. Two instances are strangers, even of
/// one plugin. Dropping it frees all that it holds.
pub struct Instance {
    entries: Vec<String>,
    plugin_sha256: Arc<str>,
    state: State,
    /// The thread that finishes a started call. It has the state meanwhile.
    away: Option<JoinHandle<State>>,
}

struct State {
    /// The running code, or why the instance has ended.
    running: inner::Result<Running>,
    last_usage: Usage,
}

impl State {
    fn ended(cause: inner::Error) -> Self {
        Self { running: Err(cause), last_usage: Usage::default() }
    }

    fn running(&mut self) -> inner::Result<&mut Running> {
        let ended = |cause| {
            error!(
                InstanceEnded,
                "the instance has ended; make a new one. It ended because: {cause}"
            )
        };
        self.running.as_mut().map_err(ended)
    }

    /// Takes a call from its entry's return to its end.
    fn finish(
        &mut self,
        entered: inner::Result<()>,
        stream: Option<&Stream>,
        span: &Span,
    ) -> Result<Output> {
        let host = self.running()?.host();
        let result = entered.and_then(|()| host.take_output());
        let (result, health) = host.end_call(stream, result);
        self.last_usage = host.scope.usage();
        span.record("code", result.as_ref().err().map_or("ok", |error| error.code.as_str()));
        span.record("launches", self.last_usage.launches);
        span.record("peak_device_bytes", self.last_usage.peak_device_bytes);
        if let Err(cause) = health {
            self.running = Err(cause);
        }
        Ok(result?)
    }
}

impl Instance {
    pub(crate) fn new(plugin_sha256: Arc<str>, running: Running, entries: Vec<String>) -> Self {
        let state = State { running: Ok(running), last_usage: Usage::default() };
        Self { entries, plugin_sha256, state, away: None }
    }

    /// The names of its entries.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// Runs an entry, and returns when all the work that it queued is done.
    ///
    /// The instance keeps its state for the next call, also when the plugin returns an error. A
    /// trap, a kernel fault, the deadline or a cancel ends it: what it held is freed, and later
    /// calls give `instance-ended`.
    pub fn call(&mut self, call: Call) -> Result<Output> {
        let stream = call.controls.stream.clone();
        let (entered, span) = self.enter(call)?;
        span.in_scope(|| self.state.finish(entered, stream.as_ref(), &span))
    }

    /// Runs an entry, and returns when that does. The later work of the call's [stream](Call::on_stream) waits for all that
    /// the entry queued. The deadline still holds, and the loans end with the work, whether or not anyone waits.
    ///
    /// The instance's next call first waits for this one. A call that wrote a copy of a host tensor is finished at once.
    pub fn start(&mut self, call: Call) -> Result<Pending> {
        let stream = call.controls.stream.clone();
        let (entered, span) = self.enter(call)?;
        let host = self.state.running()?.host();
        let joined = entered
            .and_then(|()| stream.iter().try_for_each(|stream| stream.join(&mut host.scope)));
        // No stream can wait for the host to copy a loan back.
        if joined.is_err() || host.exchange.loans.will_write_back() {
            return self.state.finish(joined, stream.as_ref(), &span).map(Pending::done);
        }
        let lost = || error!(OutOfMemory, "cannot start a thread to finish the call");
        let (mut state, (sender, receiver)) =
            (mem::replace(&mut self.state, State::ended(lost())), mpsc::channel());
        let finish = move || {
            drop(sender.send(span.in_scope(|| state.finish(Ok(()), None, &span))));
            state
        };
        self.away = Some(
            thread::Builder::new()
                .name("warpcell-finish".into())
                .spawn(finish)
                .map_err(|_| lost())?,
        );
        Ok(Pending::new(receiver))
    }

    /// What its last call used, also if that failed. This waits for a call that was started.
    pub fn last_usage(&mut self) -> Usage {
        self.await_last_call();
        self.state.last_usage
    }

    fn await_last_call(&mut self) {
        if let Some(thread) = self.away.take() {
            self.state = thread.join().unwrap_or_else(|_| {
                State::ended(error!(DeviceError, "a sink of the call panicked"))
            });
        }
    }

    /// Fails if no call has begun. Otherwise it gives how the entry returned.
    fn enter(&mut self, call: Call) -> inner::Result<(inner::Result<()>, Span)> {
        self.await_last_call();
        let running = self.state.running()?;
        // A program's first entry is `main`, which takes no arguments of a function's.
        let callable =
            self.entries.get(usize::from(call.arguments.is_some())..).unwrap_or_default();
        let entry = match &call.entry {
            Some(name) if call.is_test => &name.clone(),
            None => {
                self.entries.first().ok_or_else(|| error!(NotFound, "the plugin has no entries"))?
            }
            Some(name) => callable.iter().find(|known| *known == name).ok_or_else(|| {
                let hint = choices(name, callable.iter().map(String::as_str));
                let what = match call.arguments {
                    Some(_) => "the program has no `extern \"C\"` host function",
                    None => "the plugin has no entry",
                };
                error!(NotFound, "{what} {}; {hint}", quoted(name))
            })?,
        };
        let span = tracing::info_span!(
            "call",
            plugin = &*self.plugin_sha256,
            ?entry,
            code = Empty,
            launches = Empty,
            peak_device_bytes = Empty
        );
        let scope = &mut *running.host().scope;
        // An instance that was made for this call shares its clock.
        let begun = if scope.is_in_call() { Ok(()) } else { call.controls.begin(scope) };
        Ok((span.in_scope(|| begun.and_then(|()| running.enter(entry, call))), span))
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").field("entries", &self.entries).finish_non_exhaustive()
    }
}
