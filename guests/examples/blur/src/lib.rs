//! Blurs the RGBA input `image` in place. It brings no kernel, and uses the `box_blur` that the application offers.

use warpcell_sdk::prelude::*;

entries!(blur);

fn blur(call: &Call) -> Result {
    let (image, stream) = (call.input::<u8>("image")?, Stream::main()?);
    let [rows, columns, _] = image.dims()?;
    let sharp = stream.alloc::<u8>(image.buffer.len())?;
    stream.copy(&sharp, &image.buffer)?;
    let arguments = (&image.buffer, &sharp, u32::try_from(rows)?, u32::try_from(columns)?);
    stream.launch(
        &Kernel::offered("box_blur")?,
        Geometry::covering([columns * 4, rows], [64, 4]),
        arguments,
    )
}
