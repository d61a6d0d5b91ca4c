#include <stdlib.h>

#include "warpcell.h"

static const char PTX[] = {
#include "kernel.inc"
};

static wc_buffer make_squares(wc_stream stream, uint32_t count) {
    wc_buffer squares = wc_alloc(stream, (uint64_t)count * sizeof(float));
    wc_launch(stream, wc_load_kernel(PTX, "squares"), wc_covering(count, 1, 256, 1), WC_BUFFER(squares), WC_VALUE(uint32_t, count));
    return squares;
}

WC_ENTRY(squares) {
    uint64_t count = wc_param_integer("count", 8);
    float *cells = count < 1 << 24 ? calloc(count + 1, sizeof *cells) : NULL;
    if (!cells) return wc_bad_input("`count` is out of range");

    wc_stream stream = wc_main_stream();
    wc_buffer buffer = make_squares(stream, count);
    wc_download(stream, cells, buffer, count * sizeof *cells);
    double sum = 0;
    for (uint64_t i = 0; i < count; ++i) sum += cells[i];
    free(cells);
    wc_set_number("sum", sum);
    wc_set_output("squares", buffer, "f32", &count, 1);
}

WC_TEST(each_element_is_a_square) {
    float cells[4];
    wc_stream stream = wc_main_stream();
    wc_download(stream, cells, make_squares(stream, 4), sizeof cells);
    WC_ENSURE(cells[0] == 0 && cells[1] == 1 && cells[2] == 4 && cells[3] == 9);
}
