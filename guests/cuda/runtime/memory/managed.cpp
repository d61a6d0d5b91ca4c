// Advice, prefetches, discards and queries, on the driver's own managed memory.
#include "memory/allocations.h"
#include "streams.h"

using namespace warpcell;
using host::Word;

namespace {

// The WIT's `location`, as it lies in memory.
struct Location {
    enum Kind : uint8_t { DEVICE, HOST, HOST_NUMA, CURRENT_NUMA } kind;
    uint32_t node;

    static Location of(cudaMemLocation location) {
        switch (location.type) {
            case cudaMemLocationTypeDevice: return require_device(location.id), Location{DEVICE};
            case cudaMemLocationTypeHost: return {HOST};
            case cudaMemLocationTypeHostNuma: return {HOST_NUMA, static_cast<uint32_t>(location.id)};
            case cudaMemLocationTypeHostNumaCurrent: return {CURRENT_NUMA};
            default: refuse(cudaErrorInvalidValue, "the location's type is unknown");
        }
    }

    int device_id() const { return kind == DEVICE ? 0 : cudaCpuDeviceId; }
    cudaMemLocationType type() const {
        return kind == DEVICE ? cudaMemLocationTypeDevice : kind == HOST ? cudaMemLocationTypeHost : cudaMemLocationTypeHostNuma;
    }
};

host::Buffer managed_view(const void* start, size_t size) {
    require(size > 0, "the range is empty");
    const Allocation& allocation = allocation_holding(start, size);
    require(allocation.kind != Kind::MANAGED_VARIABLE, "a __managed__ variable stays on the device", cudaErrorNotSupported);
    require(allocation.kind == Kind::MANAGED, "the memory is not managed");
    return allocation.view(address_of(start), size);
}

struct Batch {
    std::vector<host::Buffer> views;
    std::vector<Location> locations;
    Word stream;

    Batch(void** starts, size_t* sizes, size_t count, unsigned long long flags, cudaStream_t handle) {
        require(starts && sizes && count > 0 && flags == 0, "a batch needs its lists and at least one range, and has no flags");
        require(!is_default(stream_of(handle)), "a batch cannot run on the default stream");
        for (size_t index = 0; index < count; index++) views.push_back(managed_view(starts[index], sizes[index]));
        stream = ready_queue(stream_of(handle)).stream;
    }

    // Each target holds for the ranges from its first up to the next target's.
    template <class Import>
    void prefetch(Import import, const cudaMemLocation* targets, const size_t* firsts, size_t count) {
        require(targets && firsts && count > 0 && firsts[0] == 0, "the first range has no location");
        for (size_t index = 0; index < count; index++) {
            size_t end = index + 1 < count ? firsts[index + 1] : views.size();
            require(firsts[index] < end && end <= views.size(), "the locations' indices do not rise, or pass the last range");
            locations.resize(end, Location::of(targets[index]));
        }
        host::attempt(import, stream, host::word(views.data()), views.size(), host::word(locations.data()), locations.size());
    }
};

static_assert(sizeof(host::Buffer) == sizeof(Word), "a batch gives the host its views as a list of handles");

void query(void* data, size_t size, cudaMemRangeAttribute attribute, Word view) {
    require(data && size > 0 && size % 4 == 0, "the answer needs room for whole numbers of 4 bytes");
    int* answer = static_cast<int*>(data);
    if (attribute == cudaMemRangeAttributeAccessedBy) {
        auto places = host::attempt(host::accessed_by, view).take<std::vector<Location>>(4);
        for (size_t index = 0; index < size / 4; index++) answer[index] = index < places.size() ? places[index].device_id() : cudaInvalidDeviceId;
        return;
    }
    require(size == 4, "the answer has 4 bytes");
    if (attribute == cudaMemRangeAttributeReadMostly) return void(*answer = host::attempt(host::is_read_mostly, view).at<bool>(4));
    bool is_preferred = attribute == cudaMemRangeAttributePreferredLocation || attribute == cudaMemRangeAttributePreferredLocationType ||
                        attribute == cudaMemRangeAttributePreferredLocationId;
    host::Reply reply = host::attempt(is_preferred ? host::preferred_location : host::last_prefetch_location, view);
    bool is_set = reply.at<bool>(4);
    auto location = reply.at<Location>(8);
    switch (attribute) {
        case cudaMemRangeAttributePreferredLocation:
        case cudaMemRangeAttributeLastPrefetchLocation: *answer = is_set ? location.device_id() : cudaInvalidDeviceId; break;
        case cudaMemRangeAttributePreferredLocationType:
        case cudaMemRangeAttributeLastPrefetchLocationType: *answer = is_set ? location.type() : cudaMemLocationTypeInvalid; break;
        case cudaMemRangeAttributePreferredLocationId:
        case cudaMemRangeAttributeLastPrefetchLocationId:
            *answer = !is_set ? cudaInvalidDeviceId : location.kind == Location::HOST_NUMA ? location.node : location.device_id();
            break;
        default: refuse(cudaErrorInvalidValue, "the attribute is unknown");
    }
}

}  // namespace

cudaError_t cudaMemAdvise(const void* start, size_t size, cudaMemoryAdvise advice, cudaMemLocation where) {
    return api([&] {
        require(advice >= cudaMemAdviseSetReadMostly && advice <= cudaMemAdviseUnsetAccessedBy, "the advice is unknown");
        bool has_location = advice == cudaMemAdviseSetPreferredLocation || advice >= cudaMemAdviseSetAccessedBy;
        Location location = has_location ? Location::of(where) : Location{};
        // The WIT has the same kinds of advice, in the same order.
        host::attempt(host::advise, Word{managed_view(start, size)}, advice - cudaMemAdviseSetReadMostly, has_location, location.kind, location.node);
    });
}

cudaError_t cudaMemPrefetchAsync(const void* start, size_t size, cudaMemLocation where, unsigned flags, cudaStream_t stream) {
    return api([&] {
        require(flags == 0, "the flags are not 0");
        Location location = Location::of(where);
        host::Buffer view = managed_view(start, size);
        host::attempt(host::prefetch, Word{ready_queue(stream_of(stream)).stream}, Word{view}, location.kind, location.node);
    });
}

cudaError_t cudaMemPrefetchBatchAsync(void** starts, size_t* sizes, size_t count, cudaMemLocation* targets, size_t* firsts, size_t target_count,
                                      unsigned long long flags, cudaStream_t stream) {
    return api([&] { Batch(starts, sizes, count, flags, stream).prefetch(host::prefetch_batch, targets, firsts, target_count); });
}

cudaError_t cudaMemDiscardBatchAsync(void** starts, size_t* sizes, size_t count, unsigned long long flags, cudaStream_t stream) {
    return api([&] {
        Batch batch(starts, sizes, count, flags, stream);
        host::attempt(host::discard_batch, batch.stream, host::word(batch.views.data()), count);
    });
}

cudaError_t cudaMemDiscardAndPrefetchBatchAsync(void** starts, size_t* sizes, size_t count, cudaMemLocation* targets, size_t* firsts,
                                                size_t target_count, unsigned long long flags, cudaStream_t stream) {
    return api([&] { Batch(starts, sizes, count, flags, stream).prefetch(host::discard_prefetch_batch, targets, firsts, target_count); });
}

cudaError_t cudaMemRangeGetAttribute(void* data, size_t data_size, cudaMemRangeAttribute attribute, const void* start, size_t size) {
    return api([&] { query(data, data_size, attribute, managed_view(start, size)); });
}

cudaError_t cudaMemRangeGetAttributes(void** data, size_t* data_sizes, cudaMemRangeAttribute* attributes, size_t count, const void* start, size_t size) {
    return api([&] {
        given(data), given(data_sizes), given(attributes);
        host::Buffer view = managed_view(start, size);
        for (size_t index = 0; index < count; index++) query(data[index], data_sizes[index], attributes[index], view);
    });
}

// Attaching only narrows who may use the memory, and means nothing where host and device can use it at once.
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* start, size_t size, unsigned) {
    return api([&] {
        stream_of(stream);
        require(allocation_holding(start, size).is_shared_with_host(), "the memory is not managed");
    });
}
