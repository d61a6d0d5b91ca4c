//! Keeps within every quota, and leaves its host as much as it can to hold or to write down.

use warpcell_sdk::prelude::*;

entries!(gives_text, fills_often);

/// JSON and a terminal both need six bytes or so for each of these.
fn gives_text(call: &Call) -> Result {
    call.set_value("text", "\x01".repeat(call.param("bytes")?))
}

fn fills_often(call: &Call) -> Result {
    let (stream, count) = (Stream::main()?, call.param::<u32>("count")?);
    let word = stream.alloc::<u32>(1)?;
    (0..count).try_for_each(|number| stream.fill(&word, number))
}

/// Each buffer gets an entry in the page counts of its test.
fn drop_labelled_buffers() -> Result {
    let stream = Stream::main()?;
    for number in 0..10_000 {
        drop(stream.alloc_managed::<u8>(1)?.labelled(&format!("{number:0>200}")));
    }
    Ok(())
}

macro_rules! tests {
    ($($name:ident)*) => {$(
        #[warpcell_sdk::test]
        fn $name() -> Result {
            drop_labelled_buffers()
        }
    )*};
}

tests!(early_1 early_2 late_1 late_2 late_3 late_4 late_5 late_6 late_7 late_8);
