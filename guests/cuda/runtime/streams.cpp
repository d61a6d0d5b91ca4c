#include "streams.h"

#include <algorithm>

namespace warpcell {
namespace {

// How often work has been put on the default stream.
uint64_t default_work;
// Whether any blocking stream `is_ahead`.
bool some_are_ahead;

std::shared_ptr<Queue> queue_of(host::Stream stream) {
    host::Word key = host::key_of_stream(stream);
    return std::make_shared<Queue>(Queue{std::move(stream), key, new_event(false, false)});
}

Stream& default_stream() {
    static Stream stream{queue_of(host::Stream(host::attempt(host::main_stream))), cudaStreamDefault, 0, 1};
    return stream;
}

// The queues of destroyed streams stay here, since their work may not be done.
std::vector<std::pair<int, std::shared_ptr<Queue>>>& queues_by_priority() {
    static std::vector<std::pair<int, std::shared_ptr<Queue>>> queues;
    return queues;
}

std::shared_ptr<Queue> find_queue(int priority) {
    static size_t turn;
    auto& queues = queues_by_priority();
    service_stream();
    for (auto& [its_priority, queue] : queues) {
        if (its_priority == priority && queue.use_count() == 1) return queue;
    }
    try {
        return queues.emplace_back(priority, queue_of(host::Stream(host::attempt(host::create_stream, priority)))).second;
    } catch (const Refusal& refusal) {
        if (refusal.code != cudaErrorMemoryAllocation || queues.empty()) throw;
        warn(refusal.code, "streams now share queues, and overlap less: " + refusal.reason);
        return queues[turn++ % queues.size()].second;
    }
}

Stream* create(unsigned flags, int priority) {
    static unsigned long long last_id = 1;
    require(flags <= cudaStreamNonBlocking, "the flags are unknown");
    priority = std::clamp(priority, 1 - static_cast<int>(host::device_figure("stream-priorities")), 0);
    return Registry<Stream>::add(std::make_shared<Stream>(Stream{find_queue(priority), flags, priority, ++last_id}));
}

void make_default_stream_wait(Stream& stream) {
    if (std::exchange(stream.is_ahead, false)) make_wait(*default_stream().queue, *stream.queue);
}

}  // namespace

void make_wait(Queue& follower, Queue& leader) {
    host::attempt(host::record_event, host::Word{leader.stream}, host::Word{leader.mark});
    host::attempt(host::wait_event, host::Word{follower.stream}, host::Word{leader.mark});
}

Stream& stream_of(cudaStream_t handle) {
    if (handle == nullptr || handle == cudaStreamLegacy) return default_stream();
    static Stream* per_thread;
    if (handle != cudaStreamPerThread) return *Registry<Stream>::find(handle);
    if (!Registry<Stream>::all().contains(per_thread)) per_thread = create(cudaStreamDefault, 0);
    return *per_thread;
}

bool is_default(const Stream& stream) { return &stream == &default_stream(); }

Queue& ready_queue(Stream& stream) {
    if (stream.capturing) stream.capturing->spoil(cudaErrorStreamCaptureUnsupported, "the stream is capturing");
    if (before_work) before_work();
    stream.uses++;
    if (is_default(stream)) {
        if (some_are_ahead) {
            for (auto& [handle, other] : Registry<Stream>::all()) {
                if (other->capturing && other->is_blocking()) {
                    other->capturing->spoil(cudaErrorStreamCaptureImplicit, "the default stream would wait for one that is capturing");
                }
                make_default_stream_wait(*other);
            }
        }
        some_are_ahead = false;
        default_work++;
    } else if (stream.is_blocking()) {
        if (std::exchange(stream.default_work_seen, default_work) != default_work) make_wait(*stream.queue, *default_stream().queue);
        some_are_ahead = stream.is_ahead = true;
    }
    return *stream.queue;
}

void note_capture_begun() { some_are_ahead = true; }

void wait_for(Queue& queue) {
    flush_shared_memory();
    host::attempt(host::synchronize_stream, host::Word{queue.stream});
    see_finished_work();
}

void wait_for_device() {
    refuse_during_capture();
    if (before_work) before_work();
    for (auto& [priority, queue] : queues_by_priority()) host::attempt(host::synchronize_stream, host::Word{queue->stream});
    wait_for(*default_stream().queue);
}

void refuse_during_capture() {
    for (auto& [handle, stream] : Registry<Stream>::all()) {
        if (stream->capturing) stream->capturing->spoil(cudaErrorStreamCaptureUnsupported, "a stream is capturing");
    }
}

host::Word service_stream() {
    static host::Stream stream(host::attempt(host::create_stream, 0));
    return stream;
}

// A program has one thread, so the function runs now, once the stream has come to it.
void HostCall::run(Queue& queue) const {
    Site site;
    wait_for(queue);
    call.fn(call.userData);
    flush_shared_memory();
    if (before_work) before_work();
    warpcell_site = site.number;
}

}  // namespace warpcell

using namespace warpcell;

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    return api([&] { given(stream) = create(cudaStreamDefault, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return api([&] { given(stream) = create(flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
    return api([&] { given(stream) = create(flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return api([&] {
        make_default_stream_wait(*Registry<Stream>::find(stream));
        Registry<Stream>::remove(stream);
    });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
    return api([&] { given(priority) = stream_of(stream).priority; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
    return api([&] { given(flags) = stream_of(stream).flags; });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
    return api([&] { given(id) = stream_of(stream).id; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
    return api([&] { stream_of(stream), given(device) = 0; });
}

// A stream's attributes are hints of speed. They are kept, and change nothing.
cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID name, const cudaStreamAttrValue* value) {
    return api([&] { stream_of(stream).attributes[name] = given(value); });
}

cudaError_t cudaStreamGetAttribute(cudaStream_t handle, cudaStreamAttrID name, cudaStreamAttrValue* value) {
    return api([&] {
        Stream& stream = stream_of(handle);
        given(value) = stream.attributes[name];
        if (name == cudaStreamAttributePriority) value->priority = stream.priority;
    });
}

cudaError_t cudaStreamCopyAttributes(cudaStream_t target, cudaStream_t source) {
    return api([&] { stream_of(target).attributes = stream_of(source).attributes; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return api([&] { wait_for(ready_queue(stream_of(stream))); });
}

cudaError_t cudaDeviceSynchronize() { return api(wait_for_device); }

cudaError_t cudaStreamQuery(cudaStream_t handle) {
    bool is_done = true;
    cudaError_t code = api([&] {
        Stream& stream = stream_of(handle);
        bool has_new_work = stream.work_at_query != default_work + stream.uses || (is_default(stream) && some_are_ahead);
        Queue& queue = ready_queue(stream);
        // A mark that is recorded anew at each query might never be seen done.
        if (!stream.query_mark) stream.query_mark = new_event(false, false);
        if (has_new_work) host::attempt(host::record_event, host::Word{queue.stream}, host::Word{stream.query_mark});
        stream.work_at_query = default_work + stream.uses;
        is_done = host::attempt(host::event_is_done, host::Word{stream.query_mark}).at<bool>(4);
        see_finished_work();
    });
    return is_done ? code : cudaErrorNotReady;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    return api([&] { submit(stream_of(stream), HostCall({function, data})); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned flags) {
    return api([&] {
        require(callback && flags == 0, "the callback is null, or the flags are not 0");
        wait_for(ready_queue(stream_of(stream)));
        callback(stream, cudaSuccess, data);
    });
}
