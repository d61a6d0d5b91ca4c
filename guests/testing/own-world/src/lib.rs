//! A guest of an application's own world, which uses Warpcell's interfaces too.

use warpcell_sdk::prelude::*;

wit_bindgen::generate!({
    inline: "
        package example:painter;
        world painter {
            import gain: func() -> f32;
            export paint: func() -> result<u64, string>;
        }",
});

struct Painter;

impl Guest for Painter {
    fn paint() -> Result<u64, String> {
        let paint = || {
            let (stream, x) = (Stream::main()?, Call::current().input::<f32>("x")?.buffer);
            stream.fill(&x, gain()).map(|()| x.len())
        };
        paint().map_err(|error| error.code())
    }
}

export!(Painter);
