//! Keeps an exported result from the next plugin until the default stream is done with it. Array libraries let go of a tensor
//! while their work on it is still queued, and most queue it there.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;

use warpcell_device::{Event, Memory, Result, Watch};

use crate::Tensor;

const DEFAULT_STREAM: u64 = 1;

pub(crate) struct Lingering(pub Tensor);

impl Lingering {
    /// Nothing if the memory can go at once.
    fn last_use(&self) -> Result<Option<Arc<dyn Event>>> {
        let device = &self.0.device.0;
        if device.context() == 0 || !self.0.owner.is::<Box<dyn Memory>>() {
            return Ok(None);
        }
        let mut stream = device.foreign_stream(DEFAULT_STREAM)?;
        if stream.is_capturing()? { Ok(None) } else { stream.mark().map(Some) }
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        type Waiting = (Arc<dyn Event>, Tensor);
        static KEEPER: LazyLock<Sender<Waiting>> = LazyLock::new(|| {
            let (sender, waiting) = mpsc::channel::<Waiting>();
            let keep = move || {
                waiting
                    .into_iter()
                    .for_each(|(event, _tensor)| drop(event.wait(&Watch::unlimited())))
            };
            drop(thread::Builder::new().name("warpcell-linger".into()).spawn(keep));
            sender
        });
        if let Ok(Some(event)) = self.last_use() {
            drop(KEEPER.send((event, self.0.clone())));
        }
    }
}
