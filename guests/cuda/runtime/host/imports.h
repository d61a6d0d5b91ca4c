// The functions of the WIT that the runtime uses, flattened by the canonical ABI. A last parameter `reply` points to a
// `Reply`. The host checks each signature against the WIT when it loads a program.
#pragma once
#include <optional>

#include "host/abi.h"

#define FROM(interface, name) __attribute__((import_module("warpcell:gpu/" interface "@1.1.0"), import_name(name)))

namespace warpcell::host {

FROM("errors", "[static]error.failed") Word failed_error(Word message, Word length);
FROM("errors", "[static]error.bad-input") Word bad_input_error(Word message, Word length);
FROM("errors", "[method]error.code") void error_code(Word error, Word reply);
FROM("errors", "[method]error.message") void error_message(Word error, Word reply);
FROM("errors", "[resource-drop]error") void drop_error(Word error);

FROM("call", "param") void param(Word name, Word length, Word reply);
FROM("call", "input") void input(Word name, Word length, Word reply);
FROM("call", "set-output")
void set_output(Word name, Word length, Word buffer, Word dtype, Word dtype_length, Word shape, Word rank, Word reply);
FROM("call", "set-value") void set_value(Word name, Word length, Word which, uint64_t bits, Word text_length, Word reply);

FROM("device", "description") void device_description(Word reply);
FROM("device", "has") Word device_has(Word name, Word length);
FROM("device", "attribute") void device_attribute(Word name, Word length, Word reply);

FROM("memory", "[method]buffer.size") uint64_t buffer_size(Word buffer);
FROM("memory", "[method]buffer.set-label") void set_label(Word buffer, Word label, Word length);
FROM("memory", "[method]buffer.view") void view(Word buffer, uint64_t offset, uint64_t size, Word reply);
FROM("memory", "[method]buffer.free") void free_buffer(Word buffer, Word reply);
FROM("memory", "[method]buffer.read") void read(Word buffer, uint64_t offset, uint64_t size, Word reply);
FROM("memory", "[method]buffer.write") void write(Word buffer, uint64_t offset, Word bytes, Word size, Word reply);
FROM("memory", "[resource-drop]buffer") void drop_buffer(Word buffer);
FROM("memory", "[static]pool.of") void pool_of(Word kind, Word length, Word reply);
FROM("memory", "[method]pool.statistic") void pool_statistic(Word pool, Word name, Word length, Word reply);
FROM("memory", "[resource-drop]pool") void drop_pool(Word pool);

FROM("managed", "advise") void advise(Word view, Word advice, Word has_location, Word kind, Word node, Word reply);
FROM("managed", "is-read-mostly") void is_read_mostly(Word view, Word reply);
FROM("managed", "preferred-location") void preferred_location(Word view, Word reply);
FROM("managed", "accessed-by") void accessed_by(Word view, Word reply);
FROM("managed", "last-prefetch-location") void last_prefetch_location(Word view, Word reply);

FROM("kernels", "[static]module.load") void load_module(Word ptx, Word length, Word reply);
FROM("kernels", "[method]module.kernel") void find_kernel(Word module, Word name, Word length, Word reply);
FROM("kernels", "[resource-drop]module") void drop_module(Word module);
FROM("kernels", "[method]kernel.parameter-sizes") void parameter_sizes(Word kernel, Word reply);
FROM("kernels", "[method]kernel.parameter-offsets") void parameter_offsets(Word kernel, Word reply);
FROM("kernels", "[method]kernel.attribute") void kernel_attribute(Word kernel, Word name, Word length, Word reply);
FROM("kernels", "[method]kernel.occupancy") void occupancy(Word kernel, Word threads, Word shared, Word reply);
FROM("kernels", "[method]kernel.with-cluster") void with_cluster(Word kernel, Word x, Word y, Word z, Word reply);
FROM("kernels", "[method]kernel.cooperative") void cooperative(Word kernel, Word reply);
FROM("kernels", "[method]kernel.cluster-occupancy") void cluster_occupancy(Word kernel, Word threads, Word shared, Word reply);
FROM("kernels", "[resource-drop]kernel") void drop_kernel(Word kernel);

FROM("events", "[constructor]event-options") Word new_event_options();
FROM("events", "[method]event-options.set-timing") void set_timing(Word options, Word on);
FROM("events", "[method]event-options.set-blocking") void set_blocking(Word options, Word on);
FROM("events", "[resource-drop]event-options") void drop_event_options(Word options);
FROM("events", "[static]event.create") void create_event(Word has_options, Word options, Word reply);
FROM("events", "[method]event.is-done") void event_is_done(Word event, Word reply);
FROM("events", "[method]event.synchronize") void synchronize_event(Word event, Word reply);
FROM("events", "[method]event.nanoseconds-since") void nanoseconds_since(Word event, Word start, Word reply);
FROM("events", "[resource-drop]event") void drop_event(Word event);

FROM("streams", "[static]stream.main") void main_stream(Word reply);
FROM("streams", "[static]stream.with-priority") void create_stream(int32_t priority, Word reply);
FROM("streams", "[method]stream.alloc-scratch") void alloc_scratch(Word stream, uint64_t size, Word reply);
FROM("streams", "[method]stream.alloc-managed") void alloc_managed(Word stream, uint64_t size, Word reply);
FROM("streams", "[method]stream.alloc-pinned") void alloc_pinned(Word stream, uint64_t size, Word reply);
FROM("streams", "[method]stream.upload") void upload(Word stream, Word target, uint64_t offset, Word bytes, Word size, Word reply);
FROM("streams", "[method]stream.download") void download(Word stream, Word source, uint64_t offset, uint64_t size, Word reply);
FROM("streams", "[method]stream.copy") void copy(Word stream, Word target, Word source, Word reply);
FROM("streams", "[method]stream.copy2d")
void copy2d(Word stream, Word target, uint64_t target_pitch, Word source, uint64_t source_pitch, uint64_t width, uint64_t height, Word reply);
FROM("streams", "[method]stream.fill") void fill(Word stream, Word target, Word pattern, Word length, Word reply);
FROM("streams", "[method]stream.fill2d")
void fill2d(Word stream, Word target, uint64_t pitch, uint64_t width, uint64_t height, Word pattern, Word length, Word reply);
FROM("streams", "[method]stream.prefetch") void prefetch(Word stream, Word view, Word kind, Word node, Word reply);
FROM("streams", "[method]stream.prefetch-batch")
void prefetch_batch(Word stream, Word views, Word count, Word locations, Word location_count, Word reply);
FROM("streams", "[method]stream.discard-batch") void discard_batch(Word stream, Word views, Word count, Word reply);
FROM("streams", "[method]stream.discard-prefetch-batch")
void discard_prefetch_batch(Word stream, Word views, Word count, Word locations, Word location_count, Word reply);
FROM("streams", "[method]stream.record-event") void record_event(Word stream, Word event, Word reply);
FROM("streams", "[method]stream.wait-event") void wait_event(Word stream, Word event, Word reply);
FROM("streams", "[method]stream.synchronize") void synchronize_stream(Word stream, Word reply);
FROM("streams", "[resource-drop]stream") void drop_stream(Word stream);

FROM("keys", "of-stream") Word key_of_stream(Word stream);
FROM("keys", "of-kernel") Word key_of_kernel(Word kernel);

FROM("addresses", "expose") void expose(Word view, Word reply);
FROM("addresses", "variable") void find_variable(Word module, Word name, Word length, Word reply);
FROM("addresses", "launch")
void launch(Word stream_key, Word kernel_key, Word grid_x, Word grid_y, Word grid_z, Word block_x, Word block_y, Word block_z,
            Word shared, Word parameters, Word size, Word reply);

FROM("tensor-maps", "[static]tensor-layout.create") void create_layout(Word element, Word length, Word dimensions, Word rank, Word reply);
FROM("tensor-maps", "[method]tensor-layout.set-swizzle") void set_swizzle(Word layout, Word bytes, Word reply);
FROM("tensor-maps", "[method]tensor-layout.set-nan-fill") void set_nan_fill(Word layout, Word on);
FROM("tensor-maps", "[method]tensor-layout.set-promotion") void set_promotion(Word layout, Word bytes, Word reply);
FROM("tensor-maps", "[method]tensor-layout.encode-at") void encode_map(Word layout, uint64_t address, Word reply);
FROM("tensor-maps", "[resource-drop]tensor-layout") void drop_layout(Word layout);
FROM("tensor-maps", "replace-address") void replace_map_address(Word map, Word size, uint64_t address, Word reply);

FROM("process", "write-out") void write_out(Word bytes, Word size);
FROM("process", "write-error") void write_error(Word bytes, Word size);
FROM("process", "exit") void exit(Word status);
FROM("process", "end") void end(Word code, Word code_length, Word message, Word message_length);
FROM("process", "at") void at(Word place, Word length);
FROM("process", "steady-time") uint64_t steady_time();
FROM("process", "calendar-time") uint64_t calendar_time();
FROM("process", "sleep") void sleep(uint64_t nanoseconds);
FROM("process", "random") uint64_t random();

FROM("files", "size") void file_size(Word path, Word length, Word reply);
FROM("files", "read") void read_file(Word path, Word length, uint64_t offset, uint64_t size, Word reply);
FROM("files", "write") void write_file(Word path, Word length, uint64_t offset, Word bytes, Word size, Word reply);
FROM("files", "resize") void resize_file(Word path, Word length, uint64_t size, Word reply);
FROM("files", "remove") void remove_file(Word path, Word length, Word reply);
FROM("files", "make-folder") void make_folder(Word path, Word length, Word reply);

using Buffer = Owned<drop_buffer>;
using Event = Owned<drop_event>;
using Kernel = Owned<drop_kernel>;
using Module = Owned<drop_module>;
using Stream = Owned<drop_stream>;
using TensorLayout = Owned<drop_layout>;

// The WIT's record of this name.
struct Dimension {
    uint32_t size;
    uint64_t stride;
    uint32_t box_size, step;
};

// The most bytes that one call moves.
constexpr size_t MAX_TRANSFER = 64 << 20;

// The host's pieces of a download are this large. One comes through pinned memory with no copy on the way.
constexpr size_t DOWNLOAD_PIECE = 8 << 20;

inline std::optional<std::string> param_text(std::string_view name) {
    Reply reply = ask(param, word(name.data()), name.size());
    return reply.is_second_case() ? std::optional(reply.take<std::string>(4)) : std::nullopt;
}

// The cases of the WIT's variant `value`.
enum ValueCase { BOOLEAN, INTEGER, NUMBER, TEXT };

inline void set_text(std::string_view name, std::string_view text) { attempt(set_value, word(name.data()), name.size(), TEXT, word(text.data()), text.size()); }

inline bool has(std::string_view capability) { return device_has(word(capability.data()), capability.size()); }

// Reads an `option<u64>` by its name. One that the host does not have is 0.
template <class Import, class... Owner>
uint64_t figure(std::string_view name, Import import, const Owner&... owner) {
    Reply reply = ask(import, Word{owner}..., word(name.data()), name.size());
    return reply.is_second_case() ? reply.at<uint64_t>(8) : 0;
}

inline uint64_t device_figure(std::string_view name) { return figure(name, device_attribute); }

}  // namespace warpcell::host

#undef FROM
