"""The `heat` example, in Python.

It takes the place of plugin.py in a project from `warpcell new --lang python`.
"""

from array import array
from pathlib import Path

import warpcell_sdk as wc
from warpcell_sdk import Entries, Tests

__all__ = ["Entries", "Tests"]

PTX = Path(__file__).with_name("kernel.ptx").read_bytes()
STEPS_PER_REPLAY = 50  # Even, so that each replay ends in the buffer where it began.
MAX_GRID_Y = 65_535


def run_steps(
    stream: wc.Stream, buffers: list[wc.Buffer], rows: int, columns: int, steps: int
) -> None:
    jacobi = wc.Module.load(PTX).kernel("jacobi")
    geometry = wc.covering((columns, rows), (32, 8))
    geometry.grid.y = min(geometry.grid.y, MAX_GRID_Y)

    def take_steps(on: wc.Stream, count: int) -> None:
        for step in range(count):
            now, after = buffers[step % 2], buffers[1 - step % 2]
            wc.launch(on, jacobi, geometry, after, now, wc.u32(rows), wc.u32(columns))

    full = wc.recorded(lambda on: take_steps(on, STEPS_PER_REPLAY))
    for done in range(STEPS_PER_REPLAY, steps + 1, STEPS_PER_REPLAY):
        full.launch(stream)
        stream.report_progress(done, steps)
    take_steps(stream, steps % STEPS_PER_REPLAY)


@wc.entry
def heat() -> None:
    steps, memory = wc.param("steps", 100), wc.param("memory", "managed")
    grid, stream = wc.get_input("grid", "f32"), wc.Stream.main()
    if steps < 0:
        raise wc.BadInput("`steps` cannot be negative")
    if memory not in ("managed", "device"):
        raise wc.BadInput(f"`memory` is `managed` or `device`, not `{memory}`")
    if len(grid.shape) != 2:
        raise wc.BadInput(f"input `grid` must be 2-D, and has the shape {grid.shape}")

    allocate = stream.alloc_managed if memory == "managed" else stream.alloc_device
    can_prefetch = memory == "managed" and wc.device.has("concurrent-managed-access")
    buffers = [allocate(grid.buffer.size()) for _ in range(2)]
    for buffer in buffers:
        stream.copy(buffer, grid.buffer)
        if can_prefetch:
            stream.prefetch(buffer, wc.DEVICE)
    rows, columns = grid.shape
    if rows > 2 and columns > 2:
        run_steps(stream, buffers, rows, columns, steps)
    if can_prefetch:
        stream.prefetch(buffers[steps % 2], wc.HOST)
    wc.set_output("grid", buffers[steps % 2], "f32", grid.shape)


@wc.test
def a_cell_becomes_the_mean_of_its_neighbours() -> None:
    stream = wc.Stream.main()
    buffers = [wc.upload(stream, array("f", [0, 1, 0, 2, 9, 3, 0, 6, 0])) for _ in range(2)]
    run_steps(stream, buffers, 3, 3, 1)
    assert wc.download(stream, buffers[1], "f")[4] == 3
