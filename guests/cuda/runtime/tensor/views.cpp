// Other shapes for the same memory.
#include <numeric>

#include "tensor/storage.h"

namespace at {

using namespace detail;

namespace {

// Puts in place of a size of -1 the one that gives `count` elements.
Numbers complete_sizes(IntArrayRef asked, int64_t count) {
    Numbers sizes = asked.vec();
    if (auto open = std::find(sizes.begin(), sizes.end(), -1); open != sizes.end()) {
        *open = 1;
        *open = count_of(sizes) ? count / count_of(sizes) : -1;
    }
    TORCH_CHECK(count_of(sizes) == count, "shape '", asked, "' is invalid for input of size ", count);
    return sizes;
}

// The strides that give a tensor's elements, in their order, these sizes. There are none if a new dimension would cross a gap.
optional<Numbers> strides_of_view(const Tensor& tensor, const Numbers& sizes) {
    if (tensor.is_contiguous()) return dense_strides(sizes);
    Numbers strides(sizes.size());
    // A run is some old dimensions that are evenly spaced. New ones are cut from it, from the innermost on.
    int64_t old_axis = tensor.dim(), left_in_run = 1, stride = 1;
    for (size_t axis = sizes.size(); axis-- > 0;) {
        while (left_in_run % sizes[axis] != 0) {
            int64_t old_size = tensor.size(--old_axis), old_stride = tensor.stride(old_axis);
            if (old_size == 1) continue;
            if (left_in_run == 1) stride = old_stride;
            if (old_stride != stride * left_in_run) return nullopt;
            left_in_run *= old_size;
        }
        strides[axis] = stride;
        stride *= sizes[axis], left_in_run /= sizes[axis];
    }
    return strides;
}

// A view whose sizes and strides `change` makes from the tensor's.
template <class Change>
Tensor changed(const Tensor& tensor, int64_t offset, Change change) {
    Numbers sizes = tensor.sizes().vec(), strides = tensor.strides().vec();
    change(sizes, strides);
    return tensor.as_strided(sizes, strides, tensor.storage_offset() + offset);
}

}  // namespace

Tensor Tensor::as_strided(IntArrayRef sizes, IntArrayRef strides, optional<int64_t> offset) const {
    int64_t first = offset.value_or(storage_offset()), span = span_of(sizes, strides), room = impl().storage->bytes / itemsize();
    TORCH_CHECK(first >= 0 && (span == 0 || first <= room - span), "a view of ", span, " elements from ", first, " on passes the ", room, " of its memory");
    return Tensor({impl().storage, scalar_type(), first, sizes.vec(), strides.vec()});
}

Tensor Tensor::view(IntArrayRef asked) const {
    Numbers sizes = complete_sizes(asked, numel());
    optional<Numbers> strides = strides_of_view(*this, sizes);
    TORCH_CHECK(strides, "a tensor of ", this->sizes(), " with the strides ", this->strides(), " has no view of ", asked, "; use `reshape`");
    return as_strided(sizes, *strides);
}

Tensor Tensor::view(ScalarType type) const {
    TensorImpl retyped = impl();
    retyped.type = type;
    int64_t old_size = element_size(), new_size = elementSize(type);
    if (old_size == new_size) return Tensor(retyped);
    TORCH_CHECK(dim() > 0 && stride(-1) == 1, "a view of ", type, " needs a last dimension with no gaps");
    auto recount = [&](int64_t& elements) {
        TORCH_CHECK(elements * old_size % new_size == 0, "a tensor of ", sizes(), " and ", scalar_type(), " has no view of ", type);
        elements = elements * old_size / new_size;
    };
    recount(retyped.offset);
    recount(retyped.sizes.back());
    std::for_each(retyped.strides.begin(), retyped.strides.end() - 1, recount);
    return Tensor(retyped);
}

Tensor Tensor::reshape(IntArrayRef asked) const {
    Numbers sizes = complete_sizes(asked, numel());
    return strides_of_view(*this, sizes) ? view(sizes) : contiguous().view(sizes);
}

Tensor Tensor::flatten(int64_t first, int64_t last) const {
    if (dim() == 0) return view({1});
    size_t start = wrap_axis(first, dim()), end = wrap_axis(last, dim()) + 1;
    TORCH_CHECK(start < end, "the first dimension to flatten comes after the last");
    Numbers flat = sizes().vec();
    flat[start] = count_of(sizes().slice(start, end - start));
    flat.erase(flat.begin() + start + 1, flat.begin() + end);
    return reshape(flat);
}

Tensor Tensor::squeeze() const {
    Tensor squeezed = detach();
    for (int64_t axis = dim(); axis-- > 0;) squeezed = squeezed.squeeze(axis);
    return squeezed;
}

Tensor Tensor::squeeze(int64_t axis) const { return dim() > 0 && size(axis) == 1 ? select(axis, 0) : detach(); }

Tensor Tensor::unsqueeze(int64_t axis) const {
    size_t place = wrap_axis(axis, dim() + 1);
    return changed(*this, 0, [&](Numbers& sizes, Numbers& strides) {
        strides.insert(strides.begin() + place, place < sizes.size() ? sizes[place] * strides[place] : 1);
        sizes.insert(sizes.begin() + place, 1);
    });
}

Tensor Tensor::permute(IntArrayRef axes) const {
    Numbers sizes, strides;
    std::vector<size_t> named, all(dim());
    for (int64_t axis : axes) named.push_back(wrap_axis(axis, dim())), sizes.push_back(size(axis)), strides.push_back(stride(axis));
    std::iota(all.begin(), all.end(), 0);
    TORCH_CHECK(std::ranges::is_permutation(named, all), axes, " is no order of ", dim(), " dimensions");
    return as_strided(sizes, strides);
}

Tensor Tensor::transpose(int64_t one, int64_t other) const {
    Numbers axes(dim());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes[wrap_axis(one, dim())], axes[wrap_axis(other, dim())]);
    return permute(axes);
}

Tensor Tensor::t() const {
    TORCH_CHECK(dim() <= 2, "`t` needs a tensor of at most 2 dimensions, not ", dim());
    return dim() == 2 ? transpose(0, 1) : detach();
}

Tensor Tensor::expand(IntArrayRef asked) const {
    TORCH_CHECK(asked.size() >= sizes().size(), "a tensor of ", sizes(), " cannot be expanded to ", asked);
    if (asked.size() > sizes().size()) return unsqueeze(0).expand(asked);
    return changed(*this, 0, [&](Numbers& sizes, Numbers& strides) {
        for (size_t axis = 0; axis < sizes.size(); axis++) {
            if (asked[axis] == -1 || asked[axis] == sizes[axis]) continue;
            TORCH_CHECK(sizes[axis] == 1, "a tensor of ", this->sizes(), " cannot be expanded to ", asked);
            sizes[axis] = asked[axis], strides[axis] = 0;
        }
    });
}

Tensor Tensor::slice(int64_t axis, optional<int64_t> start, optional<int64_t> end, int64_t step) const {
    TORCH_CHECK(step > 0, "the step of a slice must be positive");
    size_t place = wrap_axis(axis, dim());
    int64_t length = size(axis);
    auto within = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length); };
    int64_t first = within(start.value_or(0)), past = within(end.value_or(length));
    return changed(*this, first * stride(axis), [&](Numbers& sizes, Numbers& strides) {
        sizes[place] = past > first ? (past - first - 1) / step + 1 : 0;
        strides[place] *= step;
    });
}

Tensor Tensor::narrow(int64_t axis, int64_t start, int64_t length) const {
    int64_t first = start < 0 ? start + size(axis) : start;
    TORCH_CHECK(first >= 0 && length >= 0 && length <= size(axis) - first, length, " elements from ", start, " on pass a dimension of ", size(axis));
    return slice(axis, first, first + length);
}

Tensor Tensor::select(int64_t axis, int64_t index) const {
    size_t place = wrap_axis(axis, dim());
    TORCH_CHECK(-size(axis) <= index && index < size(axis), "the index ", index, " is outside a dimension of ", size(axis));
    return changed(*this, (index < 0 ? index + size(axis) : index) * stride(axis), [&](Numbers& sizes, Numbers& strides) {
        sizes.erase(sizes.begin() + place);
        strides.erase(strides.begin() + place);
    });
}

std::vector<Tensor> Tensor::split(int64_t length, int64_t axis) const {
    TORCH_CHECK(length > 0, "the parts of a tensor must have a positive length");
    std::vector<Tensor> parts;
    for (int64_t start = 0; start < size(axis) || parts.empty(); start += length) parts.push_back(slice(axis, start, start + length));
    return parts;
}

std::vector<Tensor> Tensor::chunk(int64_t count, int64_t axis) const {
    TORCH_CHECK(count > 0, "a tensor has at least one chunk");
    return split(std::max<int64_t>((size(axis) + count - 1) / count, 1), axis);
}

std::vector<Tensor> Tensor::unbind(int64_t axis) const {
    std::vector<Tensor> parts;
    for (int64_t index = 0; index < size(axis); index++) parts.push_back(select(axis, index));
    return parts;
}

}  // namespace at
