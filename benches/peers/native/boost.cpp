// Boost.Bloom's bulk calls behind a C interface.

#include <boost/bloom.hpp>
#include <cstdint>
#include <new>
#include <string_view>
#include <sys/mman.h>

namespace bloom = boost::bloom;
using std::size_t, std::uint64_t;

struct Text {
  const char* start;
  size_t length;
};

struct Shape {
  std::uint32_t blocks, words, word_bits;
};

// What a filter of either key type does by default, so that one filled table serves both.
struct DefaultHashes {
  using is_transparent = void;
  using is_avalanching = std::true_type;

  uint64_t operator()(uint64_t key) const { return bloom::detail::mulx64(key); }
  uint64_t operator()(Text key) const {
    return boost::hash<std::string_view>{}({key.start, key.length});
  }
};

template <class T>
struct HugePages {
  using value_type = T;

  HugePages() = default;
  template <class U>
  HugePages(HugePages<U>) {}
  bool operator==(const HugePages&) const = default;

  T* allocate(size_t count) {
    size_t bytes = count * sizeof(T);
    void* map = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED || madvise(map, bytes, MADV_HUGEPAGE) != 0) throw std::bad_alloc();
    return static_cast<T*>(map);
  }
  void deallocate(T* map, size_t count) { munmap(map, count * sizeof(T)); }
};

struct Filter {
  virtual ~Filter() = default;
  virtual boost::span<unsigned char> bytes() = 0;
  virtual void insert(const uint64_t* keys, size_t count) = 0;
  virtual void insert(const Text* keys, size_t count) = 0;
  virtual void query(const uint64_t* keys, size_t count, bool* found) const = 0;
  virtual void query(const Text* keys, size_t count, bool* found) const = 0;
};

template <size_t Blocks, class Block, class Allocator>
struct Layout final : Filter {
  bloom::filter<uint64_t, Blocks, Block, 0, DefaultHashes, Allocator> filter;

  Layout(size_t capacity, double rate) : filter(capacity, rate) {}

  boost::span<unsigned char> bytes() override { return filter.array(); }
  void insert(const uint64_t* keys, size_t count) override { filter.insert(keys, keys + count); }
  void insert(const Text* keys, size_t count) override { filter.insert(keys, keys + count); }
  void query(const uint64_t* keys, size_t count, bool* found) const override {
    answer(keys, count, found);
  }
  void query(const Text* keys, size_t count, bool* found) const override {
    answer(keys, count, found);
  }

  void answer(const auto* keys, size_t count, bool* found) const {
    filter.may_contain(keys, keys + count, [&](const auto&, bool hit) { *found++ = hit; });
  }
};

template <size_t Blocks, size_t Words, size_t WordBits, class Allocator>
Filter* if_shape(const Shape& shape, size_t capacity, double rate) {
  using Block = std::conditional_t<WordBits == 32, bloom::fast_multiblock32<Words>,
                                   bloom::fast_multiblock64<Words>>;
  bool is_asked = shape.blocks == Blocks && shape.words == Words && shape.word_bits == WordBits;
  return is_asked ? new Layout<Blocks, Block, Allocator>(capacity, rate) : nullptr;
}

template <class Allocator>
Filter* with_shape(const Shape& shape, size_t capacity, double rate) {
  for (auto make : {if_shape<1, 8, 32, Allocator>, if_shape<1, 8, 64, Allocator>,
                    if_shape<2, 8, 64, Allocator>, if_shape<3, 8, 64, Allocator>,
                    if_shape<1, 16, 64, Allocator>, if_shape<1, 24, 64, Allocator>}) {
    if (Filter* filter = make(shape, capacity, rate)) return filter;
  }
  return nullptr;
}

extern "C" {

Filter* boost_new(bool huge_pages, Shape shape, size_t capacity, double rate) {
  return huge_pages ? with_shape<HugePages<unsigned char>>(shape, capacity, rate)
                    : with_shape<std::allocator<unsigned char>>(shape, capacity, rate);
}

void boost_free(Filter* filter) { delete filter; }

unsigned char* boost_bytes(Filter* filter, size_t* length) {
  *length = filter->bytes().size();
  return filter->bytes().data();
}

void boost_insert_integers(Filter* filter, const uint64_t* keys, size_t count) {
  filter->insert(keys, count);
}

void boost_insert_text(Filter* filter, const Text* keys, size_t count) {
  filter->insert(keys, count);
}

void boost_query_integers(const Filter* filter, const uint64_t* keys, size_t count, bool* found) {
  filter->query(keys, count, found);
}

void boost_query_text(const Filter* filter, const Text* keys, size_t count, bool* found) {
  filter->query(keys, count, found);
}
}
