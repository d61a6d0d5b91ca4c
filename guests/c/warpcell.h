// Write Warpcell plugins in C.
//
// Errors are sticky: after the first, every function here does nothing and gives zeros, and the entry ends with
// that error. So check wc_ok() only in loops, and before using a result on the CPU. All that these functions give
// is released when the entry returns, unless it is kept.
//
// The handles are those of bindings.h, which has every other operation. stdout and stderr go to the caller's log.
#pragma once

#include "bindings.h"

typedef warpcell_gpu_memory_borrow_buffer_t wc_buffer;
typedef warpcell_gpu_streams_borrow_stream_t wc_stream;
typedef warpcell_gpu_kernels_borrow_kernel_t wc_kernel;
typedef warpcell_gpu_graphs_borrow_graph_t wc_graph;
typedef warpcell_gpu_graphs_borrow_executable_t wc_executable;
typedef warpcell_gpu_kernels_geometry_t wc_geometry;
typedef warpcell_gpu_kernels_argument_t wc_argument;
typedef warpcell_gpu_errors_own_error_t wc_error;

// Each starts a function. The first entry runs when the caller names none.
#define WC_ENTRY(name) WC_EXPORT_(name, false)
#define WC_TEST(name) WC_EXPORT_(name, true)

// Ending with an error. Each takes the arguments of printf, and returns.
bool wc_ok(void);
void wc_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void wc_bad_input(const char *format, ...) __attribute__((format(printf, 1, 2)));
void wc_waive(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define WC_ENSURE(condition) (!wc_ok() || (condition) ? (void)0 : wc_fail("%s:%d: not true: %s", __FILE__, __LINE__, #condition))
// Calls a function of bindings.h whose last parameter is its error, under the same rule.
#define WC_TRY(function, ...) (wc_ok() && wc_settle_(function(__VA_ARGS__, &wc_error_)))
// What was made so far in this call lasts as long as the instance.
void wc_keep_all(void);

// The call.
typedef struct {
    wc_buffer buffer;
    const uint64_t *shape;
    size_t rank;
    uint64_t count;
} wc_array;

const char *wc_param(const char *name, const char *otherwise);
int64_t wc_param_integer(const char *name, int64_t otherwise);
double wc_param_number(const char *name, double otherwise);
wc_array wc_input(const char *name, const char *dtype);
void wc_set_output(const char *name, wc_buffer buffer, const char *dtype, const uint64_t *shape, size_t rank);
void wc_set_integer(const char *name, int64_t value);
void wc_set_number(const char *name, double value);
bool wc_device_has(const char *capability);

// Streams and memory. Sizes are in bytes, and memory starts as zeros.
wc_stream wc_main_stream(void);
wc_stream wc_new_stream(void);
wc_buffer wc_alloc(wc_stream stream, uint64_t size);
wc_buffer wc_alloc_managed(wc_stream stream, uint64_t size);
wc_buffer wc_view(wc_buffer buffer, uint64_t offset, uint64_t size);
void wc_upload(wc_stream stream, wc_buffer target, const void *source, size_t size);
void wc_download(wc_stream stream, void *target, wc_buffer source, size_t size);
void wc_copy(wc_stream stream, wc_buffer target, wc_buffer source);
void wc_prefetch(wc_stream stream, wc_buffer buffer, bool to_device);
void wc_report_progress(wc_stream stream, uint64_t done, uint64_t total);

// Kernels. An argument is WC_BUFFER(buffer), or a value with its type, as in WC_VALUE(int, 5).
wc_kernel wc_load_kernel(const char *ptx, const char *name);
// The smallest grid with a thread for each of x by y items.
wc_geometry wc_covering(uint64_t x, uint64_t y, uint32_t block_x, uint32_t block_y);
#define WC_BUFFER(buffer) ((wc_argument){WARPCELL_GPU_KERNELS_ARGUMENT_VIEW, {.view = (buffer)}})
#define WC_VALUE(type, value) ((wc_argument){WARPCELL_GPU_KERNELS_ARGUMENT_BYTES, {.bytes = {(uint8_t *)(type[]){value}, sizeof(type)}}})
#define wc_launch(stream, kernel, geometry, ...) \
    wc_launch_(stream, kernel, geometry, (wc_argument[]){__VA_ARGS__}, sizeof((wc_argument[]){__VA_ARGS__}) / sizeof(wc_argument))

// Graphs. What is done on a recording stream becomes the graph's nodes.
wc_graph wc_new_graph(void);
wc_stream wc_record(wc_graph graph);
wc_executable wc_instantiate(wc_graph graph);
void wc_replay(wc_stream stream, wc_executable executable);

// For the macros.
extern wc_error wc_error_;
bool wc_settle_(bool has_succeeded);
void wc_export_(const char *name, void (*function)(void), bool is_test);
void wc_launch_(wc_stream stream, wc_kernel kernel, wc_geometry geometry, wc_argument *arguments, size_t count);
#define WC_EXPORT_(name, is_test)                                                                         \
    static void name(void);                                                                               \
    __attribute__((constructor)) static void wc_export_##name(void) { wc_export_(#name, name, is_test); } \
    static void name(void)
