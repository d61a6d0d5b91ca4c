//! Works in place on the input `x`, of f32, for the tests of loans, offers and jobs.

use std::cell::RefCell;

use warpcell_sdk::prelude::*;

entries!(
    adds_one,
    adds_late,
    keeps,
    uses_what_it_kept,
    misuses,
    makes,
    launches_an_offer,
    compiles
);

struct Kept {
    view: Buffer<f32>,
    table: Buffer<u8>,
    graph: Graph,
    node: Node,
    executable: Executable,
}

thread_local!(static KEPT: RefCell<Option<Kept>> = RefCell::default());

fn kernel(name: &str) -> Result<Kernel> {
    Module::load(include_str!("kernels.ptx"))?.kernel(name)
}

/// To as many elements as `x` has, and `more`.
fn add_with(call: &Call, kernel: &Kernel) -> Result {
    let x = call.input::<f32>("x")?;
    let count = x.buffer.len() + call.param_or("more", 0)?;
    Stream::main()?.launch(kernel, Geometry::covering(count, 64), (&x.buffer, count as u32))?;
    call.set_value("kind", x.buffer.kind())?;
    call.set_output("x", &x.buffer, &x.shape)
}

fn adds_one(call: &Call) -> Result {
    add_with(call, &kernel("add_one")?)
}

fn launches_an_offer(call: &Call) -> Result {
    call.set_value("offered", Kernel::offered_names().join(" "))?;
    add_with(call, &Kernel::offered(&call.param::<String>("name")?)?)
}

fn compiles(call: &Call) -> Result {
    add_with(call, &Module::compile(&call.param::<String>("source")?)?.kernel("add_one")?)
}

/// On a side stream that nothing waits for.
fn adds_late(call: &Call) -> Result {
    let (x, milliseconds) = (call.input::<f32>("x")?, call.param::<u32>("milliseconds")?);
    Stream::new()?.launch(
        &kernel("add_one_late")?,
        Geometry::new(1, 1),
        (&x.buffer, milliseconds),
    )?;
    call.set_output("x", &x.buffer, &x.shape)
}

fn keeps(call: &Call) -> Result {
    let (view, stream, add_one) =
        (call.input::<f32>("x")?.buffer, Stream::main()?, kernel("add_one")?);
    let (table, graph) = (stream.alloc_table(&Fields::new().pointer(&view))?, Graph::new()?);
    let node = graph.add(&[], |on| on.launch(&add_one, Geometry::new(1, 1), (&view, 1_u32)))?;
    let executable = graph.instantiate()?;
    executable.launch(&stream)?;
    KEPT.set(Some(Kept { view, table, graph, node, executable }));
    Ok(())
}

fn uses_what_it_kept(call: &Call) -> Result {
    let (stream, one, add_one) = (Stream::main()?, Geometry::new(1, 1), kernel("add_one")?);
    KEPT.with_borrow(|kept| {
        let Kept { view, table, graph, node, executable } =
            kept.as_ref().ok_or(Error::failed("nothing is kept"))?;
        match call.param::<String>("how")?.as_str() {
            "download" => stream.download(view).map(drop),
            "fill" => stream.fill(view, 7.0),
            "slice" => stream.fill(&view.slice(..1)?, 7.0),
            "output" => call.set_output("loot", view, &[view.len()]),
            "launch" => stream.launch(&add_one, one, (view, 1_u32)),
            "table" => stream.launch(&kernel("add_one_through")?, one, (table,)),
            "executable" => executable.launch(&stream),
            "graph" => graph.instantiate()?.launch(&stream),
            "child" => Graph::from_fn(|on| on.add_child(graph))?.instantiate()?.launch(&stream),
            _ => {
                executable.set_launch(
                    *node,
                    &add_one,
                    one,
                    (&call.input::<f32>("x")?.buffer, 1_u32),
                )?;
                executable.launch(&stream)
            }
        }
    })
}

fn misuses(call: &Call) -> Result {
    let (x, stream) = (call.input::<f32>("x")?.buffer, Stream::main()?);
    match call.param::<String>("how")?.as_str() {
        "free" => x.free(),
        "free-on-a-stream" => stream.free(&x),
        "advise" => x.advise(Advice::SetReadMostly, None),
        "discard" => stream.discard(&x),
        _ => stream.fill(&x, 7.0),
    }
}

/// Gives `y`, of `len` sevens.
fn makes(call: &Call) -> Result {
    let (stream, len) = (Stream::main()?, call.param("len")?);
    let y = match call.param_or("memory", String::new())?.as_str() {
        "managed" => stream.alloc_managed(len)?,
        "pinned" => stream.alloc_pinned(len)?,
        _ => stream.alloc::<f32>(len)?,
    };
    stream.fill(&y, 7.0)?;
    call.set_output("y", &y, &[len])?;
    if call.param_or("keep", false)? {
        std::mem::forget(y);
    }
    Ok(())
}
