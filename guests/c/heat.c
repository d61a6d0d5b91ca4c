// The `heat` example, in C. It takes the place of plugin.c in a project from `warpcell new --lang c`.
#include <string.h>

#include "warpcell.h"

// Even, so that each replay ends in the buffer where it began.
enum { STEPS_PER_REPLAY = 50, MAX_GRID_Y = 65535 };

static const char PTX[] = {
#include "kernel.inc"
};

static wc_executable record_steps(wc_kernel jacobi, const wc_buffer buffers[2], const uint64_t shape[2], int steps) {
    wc_geometry geometry = wc_covering(shape[1], shape[0], 32, 8);
    if (geometry.grid.y > MAX_GRID_Y) geometry.grid.y = MAX_GRID_Y;
    wc_graph graph = wc_new_graph();
    wc_stream recording = wc_record(graph);
    for (int step = 0; step < steps; ++step) {
        wc_buffer now = buffers[step % 2], next = buffers[1 - step % 2];
        wc_launch(recording, jacobi, geometry, WC_BUFFER(next), WC_BUFFER(now), WC_VALUE(uint32_t, shape[0]), WC_VALUE(uint32_t, shape[1]));
    }
    return wc_instantiate(graph);
}

static void run_steps(wc_stream stream, const wc_buffer buffers[2], const uint64_t shape[2], int64_t steps) {
    wc_kernel jacobi = wc_load_kernel(PTX, "jacobi");
    wc_executable full = record_steps(jacobi, buffers, shape, STEPS_PER_REPLAY);
    for (int64_t replay = 1; replay <= steps / STEPS_PER_REPLAY && wc_ok(); ++replay) {
        wc_replay(stream, full);
        wc_report_progress(stream, replay * STEPS_PER_REPLAY, steps);
    }
    wc_replay(stream, record_steps(jacobi, buffers, shape, steps % STEPS_PER_REPLAY));
}

WC_ENTRY(heat) {
    int64_t steps = wc_param_integer("steps", 100);
    const char *memory = wc_param("memory", "managed");
    bool is_managed = !strcmp(memory, "managed"), can_prefetch = is_managed && wc_device_has("concurrent-managed-access");
    wc_array grid = wc_input("grid", "f32");
    if (steps < 0) wc_bad_input("`steps` cannot be negative");
    if (!is_managed && strcmp(memory, "device")) wc_bad_input("`memory` is `managed` or `device`, not `%s`", memory);
    if (grid.rank != 2 || (grid.shape[0] | grid.shape[1]) > UINT32_MAX) wc_bad_input("input `grid` must be 2-D, with 32-bit extents");
    if (!wc_ok()) return;

    wc_stream stream = wc_main_stream();
    wc_buffer buffers[2];
    for (int side = 0; side < 2; ++side) {
        buffers[side] = (is_managed ? wc_alloc_managed : wc_alloc)(stream, grid.count * sizeof(float));
        wc_copy(stream, buffers[side], grid.buffer);
        if (can_prefetch) wc_prefetch(stream, buffers[side], true);
    }
    if (grid.shape[0] > 2 && grid.shape[1] > 2) run_steps(stream, buffers, grid.shape, steps);
    if (can_prefetch) wc_prefetch(stream, buffers[steps % 2], false);
    wc_set_output("grid", buffers[steps % 2], "f32", grid.shape, grid.rank);
}

WC_TEST(a_cell_becomes_the_mean_of_its_neighbours) {
    float cells[9] = {0, 1, 0, 2, 9, 3, 0, 6, 0};
    wc_stream stream = wc_main_stream();
    wc_buffer buffers[2] = {wc_alloc(stream, sizeof cells), wc_alloc(stream, sizeof cells)};
    wc_upload(stream, buffers[0], cells, sizeof cells);
    run_steps(stream, buffers, (uint64_t[]){3, 3}, 1);
    wc_download(stream, cells, buffers[1], sizeof cells);
    WC_ENSURE(cells[4] == 3);
}
