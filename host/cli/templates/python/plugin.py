from pathlib import Path

import warpcell_sdk as wc
from warpcell_sdk import Entries, Tests

__all__ = ["Entries", "Tests"]

# Files can be read, and modules imported, only here, while the plugin is built.
PTX = Path(__file__).with_name("kernel.ptx").read_bytes()


def make_squares(stream: wc.Stream, count: int) -> wc.Buffer:
    kernel, buffer = wc.Module.load(PTX).kernel("squares"), stream.alloc_device(4 * count)
    wc.launch(stream, kernel, wc.covering(count, 256), buffer, wc.u32(count))
    return buffer


@wc.entry
def squares() -> None:
    stream, count = wc.Stream.main(), wc.param("count", 8)
    if count < 0:
        raise wc.BadInput("`count` cannot be negative")
    buffer = make_squares(stream, count)
    wc.set_value("sum", sum(wc.download(stream, buffer, "f"), 0.0))
    wc.set_output("squares", buffer, "f32", [count])


@wc.test
def each_element_is_a_square() -> None:
    stream = wc.Stream.main()
    assert list(wc.download(stream, make_squares(stream, 4), "f")) == [0, 1, 4, 9]
