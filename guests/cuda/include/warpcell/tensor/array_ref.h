// A view of a list that somebody else owns, such as a tensor's sizes.
#pragma once
#include <algorithm>
#include <array>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <vector>

namespace at {

using std::make_optional;
using std::nullopt;
using std::optional;

[[noreturn]] void index_out_of_range(size_t index, size_t size);

template <class Item>
class ArrayRef {
  public:
    using value_type = Item;

    ArrayRef() = default;
    ArrayRef(const Item& only) : first_(&only), size_(1) {}
    ArrayRef(const Item* first, size_t size) : first_(first), size_(size) {}
    ArrayRef(const Item* first, const Item* end) : first_(first), size_(end - first) {}
    ArrayRef(const std::vector<Item>& items) : first_(items.data()), size_(items.size()) {}
    ArrayRef(const std::initializer_list<Item>& items) : first_(std::data(items)), size_(items.size()) {}
    template <size_t count>
    ArrayRef(const std::array<Item, count>& items) : first_(items.data()), size_(count) {}
    template <size_t count>
    ArrayRef(const Item (&items)[count]) : first_(items), size_(count) {}

    const Item* data() const { return first_; }
    const Item* begin() const { return first_; }
    const Item* end() const { return first_ + size_; }
    auto rbegin() const { return std::make_reverse_iterator(end()); }
    auto rend() const { return std::make_reverse_iterator(begin()); }
    size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }

    const Item& at(size_t index) const { return index < size_ ? first_[index] : (index_out_of_range(index, size_), *first_); }
    const Item& operator[](size_t index) const { return at(index); }
    const Item& front() const { return at(0); }
    const Item& back() const { return at(size_ - 1); }

    ArrayRef slice(size_t start, size_t count) const {
        if (start > size_ || count > size_ - start) index_out_of_range(start + count, size_);
        return {first_ + start, count};
    }
    ArrayRef slice(size_t start) const { return slice(start, size_ - start); }
    std::vector<Item> vec() const { return {begin(), end()}; }

    bool equals(ArrayRef other) const { return std::equal(begin(), end(), other.begin(), other.end()); }
    friend bool operator==(ArrayRef one, ArrayRef other) { return one.equals(other); }
    friend bool operator!=(ArrayRef one, ArrayRef other) { return !one.equals(other); }

  private:
    const Item* first_ = nullptr;
    size_t size_ = 0;
};

using IntArrayRef = ArrayRef<int64_t>;

}  // namespace at
