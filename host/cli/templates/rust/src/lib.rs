use warpcell_sdk::prelude::*;

entries!(squares);

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernel.ptx"));

fn make_squares(stream: &Stream, count: u32) -> Result<Buffer<f32>> {
    let (kernel, squares) = (Module::load(PTX)?.kernel("squares")?, stream.alloc(count.into())?);
    stream.launch(&kernel, Geometry::covering(squares.len(), 256), (&squares, count))?;
    Ok(squares)
}

fn squares(call: &Call) -> Result {
    let stream = Stream::main()?;
    let squares = make_squares(&stream, call.param_or("count", 8)?)?;
    call.set_value("sum", stream.download(&squares)?.into_iter().map(f64::from).sum::<f64>())?;
    call.set_output("squares", &squares, &[squares.len()])
}

#[warpcell_sdk::test]
fn each_element_is_a_square() -> Result {
    let stream = Stream::main()?;
    ensure_eq!(stream.download(&make_squares(&stream, 4)?)?, [0.0, 1.0, 4.0, 9.0]);
    Ok(())
}
