//! Breaks rules in launches by address. Each kernel takes a pointer, another, and an offset in bytes.

use std::cell::Cell;

use warpcell_sdk::bytemuck;
use warpcell_sdk::prelude::*;

use crate::{MARGIN, kernel};

thread_local!(static LAST_LOAN: Cell<u64> = const { Cell::new(0) });

/// Stores a 1 at `offset` from a pointer, which is a parameter or, with `loaded`, lies in a table.
struct Store {
    kernel: Kernel,
    table: Option<Buffer<u64>>,
    pointer: u64,
    offset: i64,
}

impl Store {
    fn new(call: &Call, pointer: u64) -> Result<Self> {
        let is_loaded = call.param_or("loaded", false)?;
        Ok(Self {
            kernel: kernel(if is_loaded { "store_through_table" } else { "store" })?,
            table: is_loaded.then(|| Stream::main()?.alloc_from(&[pointer])).transpose()?,
            pointer,
            offset: call.param_or("offset", 0)?,
        })
    }

    fn words(&self) -> Result<[u64; 3]> {
        let first = self.table.as_ref().map_or(Ok(self.pointer), Buffer::address)?;
        Ok([first, 0, self.offset as u64])
    }

    fn launch(&self, on: &Stream) -> Result {
        on.launch_by_address(&self.kernel, Geometry::new(1, 1), bytemuck::bytes_of(&self.words()?))
    }
}

/// The pointer is to the third of the 9 elements of `values`, and `fate` says what becomes of those.
pub fn stores_by_address(call: &Call) -> Result {
    let (stream, fate) = (Stream::main()?, call.param_or("fate", String::new())?);
    let whole = stream.alloc::<i32>(2 * MARGIN)?.labelled("values");
    let values = whole.slice(MARGIN..MARGIN + 9)?;
    let start = match fate.as_str() {
        "read-only" => values.read_only()?.address()?,
        "hidden" => whole.slice(..1)?.address()? + 4 * MARGIN,
        _ => values.address()?,
    };
    let store = Store::new(call, start + 8)?;
    if !matches!(fate.as_str(), "" | "read-only" | "hidden") {
        // This one breaks no rule, and must not be repeated for the next.
        store.launch(&stream)?;
    }
    match fate.as_str() {
        "freed" => values.free()?,
        "dropped" => drop((whole, values)),
        // Only a launch by address reaches what is exposed.
        "by-views" => {
            let [first, second, offset] = store.words()?;
            return stream.launch(&store.kernel, Geometry::new(1, 1), (first, second, offset));
        }
        _ => {}
    }
    store.launch(&stream)?;
    drop(stream.synchronize());
    Ok(())
}

/// Makes a launch by address whose kernel traces no address, and then an ordinary one with the same bytes.
pub fn repeats_an_address_as_a_number(_: &Call) -> Result {
    const PTX: &str = ".version 8.0 .target sm_75 .address_size 64
        .entry store(.param .u64 pointer) { .reg .b64 %at; .reg .b32 %low, %high;
        ld.param.v2.u32 {%low, %high}, [pointer]; mov.b64 %at, {%low, %high}; st.global.u32 [%at], 1; }";
    device::require("confined-kernels")?;
    let (stream, store) = (Stream::main()?, Module::load(PTX)?.kernel("store")?);
    let value = stream.alloc::<i32>(1)?;
    let address = value.address()?;
    stream.launch_by_address(&store, Geometry::new(1, 1), &address.to_le_bytes())?;
    stream.launch(&store, Geometry::new(1, 1), (address,))
}

/// Stores to an address that the caller knows from another instance.
pub fn stores_to_a_strangers_address(call: &Call) -> Result {
    Store::new(call, call.param("address")?)?.launch(&Stream::main()?)
}

/// Stores to the loan `x`, or with no such input to the one of an earlier call.
pub fn stores_to_a_loan(call: &Call) -> Result {
    for name in call.input_names() {
        let address = call.input::<f32>(&name)?.buffer.address()?;
        if name == "x" {
            LAST_LOAN.set(address);
        }
    }
    Store::new(call, LAST_LOAN.get())?.launch(&Stream::main()?)?;
    ensure!(!call.param_or("fails", false)?, "as asked");
    Ok(())
}

thread_local!(static RECORDED: Cell<Option<(Store, Executable)>> = const { Cell::new(None) });

/// Runs the store to the loan `x` that its first call recorded.
pub fn replays_a_store_to_a_loan(call: &Call) -> Result {
    let record = || -> Result<_> {
        let store = Store::new(call, call.input::<f32>("x")?.buffer.address()?)?;
        let executable = Graph::from_fn(|on| store.launch(on))?.instantiate()?;
        Ok((store, executable))
    };
    let (store, executable) = RECORDED.take().map_or_else(record, Ok)?;
    executable.launch(&Stream::main()?)?;
    RECORDED.set(Some((store, executable)));
    Ok(())
}

/// Stores to managed memory on one stream, and with `races` reads that on another with no order between them.
pub fn stores_to_managed_memory(call: &Call) -> Result {
    let (stream, side) = (Stream::main()?, Stream::new()?);
    let pages = stream.alloc_managed::<i32>(16)?.labelled("pages");
    let store = Store::new(call, pages.address()?)?;
    store.launch(&stream)?;
    let reader = if call.param_or("races", false)? { side } else { stream };
    ensure_eq!(reader.download(&pages)?[0], 1);
    Ok(())
}

/// Reads scratch memory that nothing has written.
pub fn loads_scratch_by_address(_: &Call) -> Result {
    let stream = Stream::main()?;
    let (scratch, out) =
        (stream.alloc_scratch::<i32>(4)?.labelled("scratch"), stream.alloc::<i32>(1)?);
    let words = [scratch.address()? + 8, out.address()?, 0];
    stream.launch_by_address(&kernel("load")?, Geometry::new(1, 1), bytemuck::bytes_of(&words))
}

/// Exposes each byte of one buffer as a view of its own, and keeps no handle to those.
pub fn exposes_many_views(call: &Call) -> Result {
    let bytes = Stream::main()?.alloc::<u8>(call.param("count")?)?;
    (0..bytes.len()).try_for_each(|at| bytes.slice(at..=at)?.address().map(drop))
}

/// Launches an offered `add_one(float*, unsigned)` on the first element of the loan `x`.
pub fn launches_an_offer_by_address(call: &Call) -> Result {
    let (x, offer) = (call.input::<f32>("x")?, Kernel::offered(&call.param::<String>("name")?)?);
    let parameters = [&x.buffer.address()?.to_le_bytes()[..], &1_u32.to_le_bytes()].concat();
    Stream::main()?.launch_by_address(&offer, Geometry::new(1, 1), &parameters)
}
