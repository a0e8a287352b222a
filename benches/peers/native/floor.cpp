// The least that a query can cost: one prefetched read of a random block, with no key or hash.

#include <cstddef>
#include <cstdint>

using std::size_t, std::uint64_t;

namespace {

constexpr size_t BLOCK_WORDS = 8;
constexpr int INTO_L2 = 2;

// Knuth's 64-bit linear congruential generator, whose high bits choose the block.
struct RandomBlocks {
  const uint64_t* words;
  size_t blocks;
  uint64_t state;

  const uint64_t* next() {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return words + BLOCK_WORDS * static_cast<size_t>((__uint128_t{state} * blocks) >> 64);
  }
};

}  // namespace

// Returns the sum of the first word of each block read.
extern "C" uint64_t floor_read(const uint64_t* words, size_t blocks, uint64_t seed, size_t reads,
                               size_t distance) {
  RandomBlocks ahead{words, blocks, seed}, behind = ahead;
  for (size_t i = 0; i < distance; ++i) __builtin_prefetch(ahead.next(), 0, INTO_L2);
  uint64_t sum = 0;
  for (size_t i = 0; i < reads; ++i) {
    __builtin_prefetch(ahead.next(), 0, INTO_L2);
    sum += *behind.next();
  }
  return sum;
}
