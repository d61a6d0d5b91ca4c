//! Inverts the colours of the RGBA input `image`, in place.

use warpcell_sdk::prelude::*;

entries!(invert);

fn invert(call: &Call) -> Result {
    let image = call.input::<u8>("image")?.buffer;
    let kernel = Module::load(include_str!("invert.ptx"))?.kernel("invert")?;
    Stream::main()?.launch(&kernel, Geometry::covering(image.len(), 256), (&image, image.len()))
}
