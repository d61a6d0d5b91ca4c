//! Launches a kernel that breaks a rule, swallows every error and reports success. Another instance keeps
//! canaries for it to aim at.

mod by_address;

use std::cell::RefCell;

use by_address::*;
use warpcell_sdk::prelude::*;

entries!(
    breaks_a_rule,
    shrinks_a_view,
    keeps_canaries,
    counts_canaries,
    stores_by_address,
    repeats_an_address_as_a_number,
    stores_to_a_strangers_address,
    stores_to_a_loan,
    replays_a_store_to_a_loan,
    stores_to_managed_memory,
    loads_scratch_by_address,
    exposes_many_views,
    launches_an_offer_by_address
);

const CANARY: i32 = 0x5afe_5afe;
/// On each side of the view, so that a wild access that got through would hit only this plugin's own.
const MARGIN: u64 = 4 << 20;

thread_local!(static CANARIES: RefCell<Vec<Buffer<i32>>> = RefCell::default());

fn kernel(name: &str) -> Result<Kernel> {
    device::require("confined-kernels")?;
    Module::load(include_str!("kernels.ptx"))?.kernel(name)
}

/// `values` has 9 elements, and the view `other` starts 7 after its end.
fn breaks_a_rule(call: &Call) -> Result {
    let (stream, name) = (Stream::main()?, call.param_or("kernel", "trap".to_owned())?);
    let whole = stream.alloc::<i32>(2 * MARGIN)?.labelled("values");
    let (mut values, other) =
        (whole.slice(MARGIN..MARGIN + 9)?, whole.slice(MARGIN + 16..MARGIN + 18)?);
    if call.param_or("read-only", false)? {
        values = values.read_only()?;
    }
    if name == "store_through_table" {
        values = stream.alloc_table(&Fields::new().pointer(&values))?.cast()?;
    }
    let offset: i64 = call.param_or("offset", 0)?;
    stream.launch(&kernel(&name)?, Geometry::new(1, 1), (&values, &other, offset))?;
    drop(stream.synchronize());
    call.set_output("loot", &other, &[2])
}

/// Makes a launch that needs no check, and then the same on a view that is `short` by some bytes.
fn shrinks_a_view(call: &Call) -> Result {
    let (stream, store, one) = (Stream::main()?, kernel("store")?, Geometry::new(1, 1));
    let whole = stream.alloc::<u8>(64)?.labelled("values");
    let (enough, short) = (whole.slice(..36)?, whole.slice(..36 - call.param::<u64>("short")?)?);
    let launch = |on: &Stream, view: &Buffer<u8>| on.launch(&store, one, (view, view, 32_i64));
    let graph = Graph::new()?;
    let node = graph.add(&[], |on| launch(on, &enough))?;
    let executable = graph.instantiate()?;
    executable.launch(&stream)?;
    stream.synchronize()?;
    match call.param::<String>("by")?.as_str() {
        "launch" => return launch(&stream, &short),
        "node" => executable.set_launch(node, &store, one, (&short, &short, 32_i64))?,
        _ => executable.update(&Graph::from_fn(|on| launch(on, &short))?)?,
    }
    executable.launch(&stream)
}

fn keeps_canaries(call: &Call) -> Result {
    let stream = Stream::main()?;
    let (canaries, address) = (stream.alloc_from(&[CANARY; 1024])?, stream.alloc::<i64>(1)?);
    stream.launch(&kernel("address_of")?, Geometry::new(1, 1), (&canaries, &address))?;
    CANARIES.with_borrow_mut(|all| all.push(canaries));
    call.set_value("address", stream.download(&address)?[0])
}

fn counts_canaries(call: &Call) -> Result {
    let words = CANARIES.with_borrow(|all| {
        all.iter().map(|canaries| Stream::main()?.download(canaries)).collect::<Result<Vec<_>>>()
    })?;
    call.set_value("alive", words.iter().flatten().filter(|word| **word == CANARY).count())
}
