#include "warpcell.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wasi/api.h>
#include <wchar.h>

// The host takes at most 64 MiB at a time.
enum { PIECE_BYTES = 16 << 20 };

wc_error wc_error_;
static bool has_failed;

static bindings_string_t *borrowed(bindings_string_t *string, const char *text) {
    bindings_string_set(string, text);
    return string;
}
#define TEXT(text) borrowed(&(bindings_string_t){0}, text)

static void *resized(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) warpcell_gpu_call_abort(TEXT("out of memory"));
    return memory;
}

// The host takes only UTF-8, and traps on anything else. This puts `?` for each byte that is not.
static bindings_string_t *mended(bindings_string_t *string) {
    for (size_t at = 0; at < string->len;) {
        size_t size = mbrlen((char *)string->ptr + at, string->len - at, &(mbstate_t){0});
        if (size > 4) string->ptr[at] = '?';
        at += size && size <= 4 ? size : 1;
    }
    return string;
}

static char line[4096];
static size_t line_length;

static void end_line(void) {
    warpcell_gpu_call_log(mended(&(bindings_string_t){(uint8_t *)line, line_length}));
    line_length = 0;
}

__attribute__((constructor)) static void set_up_libc(void) {
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdout, NULL, _IONBF, 0);
}

// Errors

bool wc_ok(void) { return !has_failed; }

bool wc_settle_(bool has_succeeded) {
    has_failed |= !has_succeeded;
    return has_succeeded;
}

#define DEFINE_ENDING(name, kind)                                                                \
    void name(const char *format, ...) {                                                         \
        char message[1024];                                                                      \
        va_list arguments;                                                                       \
        va_start(arguments, format);                                                             \
        vsnprintf(message, sizeof message, format, arguments);                                   \
        va_end(arguments);                                                                       \
        if (wc_ok()) wc_error_ = warpcell_gpu_errors_static_error_##kind(mended(TEXT(message))); \
        has_failed = true;                                                                       \
    }
DEFINE_ENDING(wc_fail, failed)
DEFINE_ENDING(wc_bad_input, bad_input)
DEFINE_ENDING(wc_waive, waived)

// What is released when the entry returns

typedef struct {
    void (*release)(intptr_t);
    intptr_t thing;
} held_thing;
static held_thing *held;
static size_t held_count, held_room;

static intptr_t hold(void (*release)(intptr_t), intptr_t thing) {
    if (!thing) return 0;
    if (held_count == held_room) held = resized(held, (held_room = 2 * held_room + 16) * sizeof *held);
    held[held_count++] = (held_thing){release, thing};
    return thing;
}

void wc_keep_all(void) { held_count = 0; }

static void release_memory(intptr_t memory) { free((void *)memory); }

#define DEFINE_RELEASE(interface, type)                                                                    \
    static void release_##type(intptr_t handle) {                                                          \
        warpcell_gpu_##interface##_##type##_drop_own((warpcell_gpu_##interface##_own_##type##_t){handle}); \
    }
DEFINE_RELEASE(memory, buffer)
DEFINE_RELEASE(streams, stream)
DEFINE_RELEASE(kernels, module)
DEFINE_RELEASE(kernels, kernel)
DEFINE_RELEASE(graphs, graph)
DEFINE_RELEASE(graphs, executable)

// Calls a function that makes a handle, and holds that.
#define MAKE(interface, type, function, ...)                                                 \
    ({                                                                                       \
        warpcell_gpu_##interface##_own_##type##_t made = {0};                                \
        WC_TRY(warpcell_gpu_##interface##_##function, ##__VA_ARGS__, &made);                 \
        (warpcell_gpu_##interface##_borrow_##type##_t){hold(release_##type, made.__handle)}; \
    })

// The call

static char *terminated(bindings_string_t string) {
    char *text = resized(string.len ? string.ptr : NULL, string.len + 1);
    text[string.len] = 0;
    return (char *)hold(release_memory, (intptr_t)text);
}

const char *wc_param(const char *name, const char *otherwise) {
    bindings_string_t value;
    return warpcell_gpu_call_param(TEXT(name), &value) ? terminated(value) : otherwise;
}

#define DEFINE_PARAM(type, function, parse, what)                                                        \
    type function(const char *name, type otherwise) {                                                    \
        const char *text = wc_param(name, NULL);                                                         \
        if (!text) return otherwise;                                                                     \
        char *end;                                                                                       \
        errno = 0;                                                                                       \
        type value = parse;                                                                              \
        if (errno || end == text || *end) wc_bad_input("parameter `%s` is `%s`, not " what, name, text); \
        return wc_ok() ? value : 0;                                                                      \
    }
DEFINE_PARAM(int64_t, wc_param_integer, strtoll(text, &end, 10), "a whole number")
DEFINE_PARAM(double, wc_param_number, strtod(text, &end), "a number")

wc_array wc_input(const char *name, const char *dtype) {
    warpcell_gpu_call_array_t given;
    if (!WC_TRY(warpcell_gpu_call_input, TEXT(name), &given)) return (wc_array){0};
    wc_array array = {{hold(release_buffer, given.buffer.__handle)}, given.shape.ptr, given.shape.len, 1};
    if (array.rank) hold(release_memory, (intptr_t)array.shape);
    for (size_t axis = 0; axis < array.rank; ++axis) array.count *= array.shape[axis];
    const char *own = terminated(given.dtype);
    if (strcmp(own, dtype)) wc_bad_input("input `%s` must be %s, and is %s", name, dtype, own);
    return wc_ok() ? array : (wc_array){0};
}

void wc_set_output(const char *name, wc_buffer buffer, const char *dtype, const uint64_t *shape, size_t rank) {
    bindings_list_u64_t extents = {(uint64_t *)shape, rank};
    WC_TRY(warpcell_gpu_call_set_output, TEXT(name), buffer, TEXT(dtype), &extents);
}

void wc_set_integer(const char *name, int64_t value) {
    warpcell_gpu_call_value_t tagged = {WARPCELL_GPU_CALL_VALUE_INTEGER, {.integer = value}};
    WC_TRY(warpcell_gpu_call_set_value, TEXT(name), &tagged);
}

void wc_set_number(const char *name, double value) {
    warpcell_gpu_call_value_t tagged = {WARPCELL_GPU_CALL_VALUE_NUMBER, {.number = value}};
    WC_TRY(warpcell_gpu_call_set_value, TEXT(name), &tagged);
}

bool wc_device_has(const char *capability) { return warpcell_gpu_device_has(TEXT(capability)); }

// Streams and memory

wc_stream wc_main_stream(void) { return MAKE(streams, stream, static_stream_main); }

wc_stream wc_new_stream(void) { return MAKE(streams, stream, static_stream_create); }

wc_buffer wc_alloc(wc_stream stream, uint64_t size) { return MAKE(streams, buffer, method_stream_alloc_device, stream, size); }

wc_buffer wc_alloc_managed(wc_stream stream, uint64_t size) { return MAKE(streams, buffer, method_stream_alloc_managed, stream, size); }

wc_buffer wc_view(wc_buffer buffer, uint64_t offset, uint64_t size) { return MAKE(memory, buffer, method_buffer_view, buffer, offset, size); }

static size_t piece_at(size_t offset, size_t size) { return size - offset < PIECE_BYTES ? size - offset : PIECE_BYTES; }

void wc_upload(wc_stream stream, wc_buffer target, const void *source, size_t size) {
    for (size_t offset = 0; offset < size; offset += piece_at(offset, size)) {
        bindings_list_u8_t piece = {(uint8_t *)source + offset, piece_at(offset, size)};
        WC_TRY(warpcell_gpu_streams_method_stream_upload, stream, target, offset, &piece);
    }
}

void wc_download(wc_stream stream, void *target, wc_buffer source, size_t size) {
    for (size_t offset = 0; offset < size; offset += piece_at(offset, size)) {
        bindings_list_u8_t piece;
        if (!WC_TRY(warpcell_gpu_streams_method_stream_download, stream, source, offset, piece_at(offset, size), &piece)) return;
        memcpy((uint8_t *)target + offset, piece.ptr, piece.len);
        bindings_list_u8_free(&piece);
    }
}

void wc_copy(wc_stream stream, wc_buffer target, wc_buffer source) { WC_TRY(warpcell_gpu_streams_method_stream_copy, stream, target, source); }

void wc_prefetch(wc_stream stream, wc_buffer buffer, bool to_device) {
    warpcell_gpu_memory_location_t to = {.tag = to_device ? WARPCELL_GPU_MEMORY_LOCATION_DEVICE : WARPCELL_GPU_MEMORY_LOCATION_HOST};
    WC_TRY(warpcell_gpu_streams_method_stream_prefetch, stream, buffer, &to);
}

void wc_report_progress(wc_stream stream, uint64_t done, uint64_t total) {
    WC_TRY(warpcell_gpu_streams_method_stream_report_progress, stream, done, total);
}

// Kernels and graphs

wc_kernel wc_load_kernel(const char *ptx, const char *name) {
    bindings_list_u8_t text = {(uint8_t *)ptx, strlen(ptx)};
    warpcell_gpu_kernels_borrow_module_t module = MAKE(kernels, module, static_module_load, &text);
    return MAKE(kernels, kernel, method_module_kernel, module, TEXT(name));
}

static uint32_t blocks(uint64_t items, uint32_t threads) {
    uint64_t count = items && threads ? (items - 1) / threads + 1 : 1;
    return count < UINT32_MAX ? count : UINT32_MAX;
}

wc_geometry wc_covering(uint64_t x, uint64_t y, uint32_t block_x, uint32_t block_y) {
    return (wc_geometry){{blocks(x, block_x), blocks(y, block_y), 1}, {block_x, block_y, 1}, 0};
}

void wc_launch_(wc_stream stream, wc_kernel kernel, wc_geometry geometry, wc_argument *arguments, size_t count) {
    warpcell_gpu_streams_list_argument_t list = {arguments, count};
    WC_TRY(warpcell_gpu_streams_method_stream_launch, stream, kernel, &geometry, &list);
}

wc_graph wc_new_graph(void) { return MAKE(graphs, graph, static_graph_create); }

wc_stream wc_record(wc_graph graph) {
    warpcell_gpu_graphs_list_node_t after = {0};
    return MAKE(graphs, stream, method_graph_record, graph, &after);
}

wc_executable wc_instantiate(wc_graph graph) { return MAKE(graphs, executable, method_graph_instantiate, graph); }

void wc_replay(wc_stream stream, wc_executable executable) { WC_TRY(warpcell_gpu_graphs_method_executable_launch, executable, stream); }

// Exports

typedef struct {
    const char *name;
    void (*function)(void);
} exported;
// Entries, and then tests.
static exported *exports[2];
static size_t export_counts[2];

void wc_export_(const char *name, void (*function)(void), bool is_test) {
    exports[is_test] = resized(exports[is_test], (export_counts[is_test] + 1) * sizeof(exported));
    exports[is_test][export_counts[is_test]++] = (exported){name, function};
}

static void list_names(bool is_test, bindings_list_string_t *names) {
    names->len = export_counts[is_test];
    names->ptr = names->len ? resized(NULL, names->len * sizeof *names->ptr) : NULL;
    for (size_t at = 0; at < names->len; ++at) bindings_string_dup(&names->ptr[at], exports[is_test][at].name);
}

static bool run(bool is_test, bindings_string_t name, wc_error *error) {
    const char *wanted = terminated(name);
    size_t at = 0;
    while (at < export_counts[is_test] && strcmp(exports[is_test][at].name, wanted)) ++at;
    has_failed = false;
    if (at < export_counts[is_test]) exports[is_test][at].function();
    else wc_bad_input("there is no `%s`", wanted);
    if (line_length) end_line();
    while (held_count) --held_count, held[held_count].release(held[held_count].thing);
    *error = wc_error_;
    return wc_ok();
}

void exports_warpcell_gpu_entries_names(bindings_list_string_t *names) { list_names(false, names); }

void exports_warpcell_gpu_tests_names(bindings_list_string_t *names) { list_names(true, names); }

bool exports_warpcell_gpu_entries_run(bindings_string_t *name, wc_error *error) { return run(false, *name, error); }

bool exports_warpcell_gpu_tests_run(bindings_string_t *name, wc_error *error) { return run(true, *name, error); }

// libc calls these. Left undefined they would be imports of WASI 0.1, which the host refuses.

int32_t __imported_wasi_snapshot_preview1_fd_write(int32_t file, int32_t parts, int32_t count, int32_t written) {
    size_t total = 0;
    (void)file;
    for (const __wasi_ciovec_t *part = (const __wasi_ciovec_t *)parts; count--; total += part++->buf_len) {
        for (size_t at = 0; at < part->buf_len; ++at) {
            uint8_t byte = part->buf[at];
            // A long line is cut between two characters.
            bool is_full = line_length == sizeof line || (line_length + 4 > sizeof line && (byte & 0xc0) != 0x80);
            if (byte == '\n' || is_full) end_line();
            if (byte != '\n') line[line_length++] = byte;
        }
    }
    *(size_t *)written = total;
    return 0;
}

int32_t __imported_wasi_snapshot_preview1_fd_close(int32_t file) { return (void)file, __WASI_ERRNO_BADF; }

int32_t __imported_wasi_snapshot_preview1_fd_fdstat_get(int32_t file, int32_t out) { return (void)file, (void)out, __WASI_ERRNO_BADF; }

int32_t __imported_wasi_snapshot_preview1_fd_seek(int32_t file, int64_t offset, int32_t from, int32_t out) {
    return (void)file, (void)offset, (void)from, (void)out, __WASI_ERRNO_SPIPE;
}

void __imported_wasi_snapshot_preview1_proc_exit(int32_t code) {
    char message[48];
    snprintf(message, sizeof message, "the plugin called exit(%d)", code);
    warpcell_gpu_call_abort(TEXT(message));
}

int32_t __imported_wasi_snapshot_preview1_environ_sizes_get(int32_t count, int32_t bytes) { return *(size_t *)count = *(size_t *)bytes = 0; }

int32_t __imported_wasi_snapshot_preview1_environ_get(int32_t names, int32_t text) { return (void)names, (void)text, 0; }
