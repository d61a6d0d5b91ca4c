//! Launches that name their objects by number. A key is a handle's place in the instance's own table, which checks the
//! type of what it finds there, so a made-up key reaches nothing that the instance does not hold.

use smallvec::SmallVec;
use warpcell_core::{Argument, Buffer, Kernel, Stream};
use warpcell_device::{Result, ensure, error};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmList};

use super::{Handle, Handles, Host, Plain, wit};

/// A launch of up to this many arguments allocates nothing.
const USUAL_ARGUMENTS: usize = 12;
/// No kernel has more parameters than this many bytes.
const MAX_ARGUMENTS: usize = 32 << 10;
/// The size that makes a word the key of a view.
const VIEW: u8 = 0;

impl wit::keys::Host for Host {
    fn of_stream(&mut self, handle: Handle<Stream>) -> Plain<u32> {
        Ok(handle.rep())
    }

    fn of_kernel(&mut self, handle: Handle<Kernel>) -> Plain<u32> {
        Ok(handle.rep())
    }

    fn of_buffer(&mut self, handle: Handle<Buffer>) -> Plain<u32> {
        Ok(handle.rep())
    }
}

/// One argument, copied out of the plugin's memory.
#[derive(Clone, Copy)]
struct Word {
    bytes: [u8; 8],
    size: u8,
}

impl Word {
    #[inline]
    fn argument<'a>(&'a self, handles: &'a Handles) -> Result<Argument<'a>> {
        if self.size == VIEW {
            let key = u32::try_from(u64::from_le_bytes(self.bytes)).unwrap_or(u32::MAX);
            return handles.get(&Handle::new_borrow(key)).map(Argument::View);
        }
        let too_large = || error!(InvalidArgument, "a word has at most 8 bytes, not {}", self.size);
        self.bytes.get(..self.size.into()).map(Argument::Bytes).ok_or_else(too_large)
    }
}

type Launch = (u32, u32, wit::kernels::Geometry, WasmList<u64>, WasmList<u8>);

/// Binds `launch` by hand, since a generated binding would copy each list to the heap an item at a time.
pub(super) fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    host: fn(&mut T) -> &mut Host,
) -> wasmtime::Result<()> {
    let launch = move |mut store: StoreContextMut<'_, T>,
                       (stream, kernel, geometry, words, sizes): Launch| {
        let (words, sizes) = (words.as_le_slice(&store), sizes.as_le_slice(&store));
        let (word_count, size_count) = (words.len(), sizes.len());
        let mut given: SmallVec<[Word; USUAL_ARGUMENTS]> = SmallVec::new();
        for (word, &size) in words.iter().zip(sizes).take(MAX_ARGUMENTS) {
            given.push(Word { bytes: word.to_ne_bytes(), size });
        }
        let reply = host(store.data_mut()).reply("stream.launch", |scope, handles| {
            ensure!(
                word_count == given.len() && size_count == given.len(),
                InvalidArgument,
                "there are {word_count} words and {size_count} sizes; they go in pairs, of which there are at most {MAX_ARGUMENTS}"
            );
            let mut arguments: SmallVec<[Argument<'_>; USUAL_ARGUMENTS]> = SmallVec::new();
            for word in &given {
                arguments.push(word.argument(handles)?);
            }
            let (stream, kernel) = (handles.get(&Handle::new_borrow(stream))?, handles.get(&Handle::new_borrow(kernel))?);
            scope.launch(stream, kernel, geometry.into(), &arguments)
        });
        Ok((reply?,))
    };
    linker.instance(env!("WIT_KEYS"))?.func_wrap("launch", launch)
}
