// An entry is words: their number, its count, and its row's image. Packed, each is its XOR with that of the
// entry before, less its leading zero bytes. Each two words follow a byte that has their lengths. A spare
// word at the end lets all be read and written whole.
#include "store/ordered/run.hpp"

#include <bit>
#include <boost/endian/conversion.hpp>

#include "row/packer.hpp"

namespace kept::store {
namespace {

constexpr std::size_t kCountWord = 1;
constexpr std::size_t kImageWord = 2;

}  // namespace

std::span<const Datum> Run::wordsOf(std::size_t position) const {
  return {&words_[starts_[position]], words_[starts_[position]]};
}

delta::Entry Run::operator[](std::size_t position) {
  const Datum* words = wordsOf(position).data();
  return {format_.rowIn(reinterpret_cast<const char*>(words + kImageWord), row_),
          static_cast<std::int64_t>(words[kCountWord])};
}

bool Run::add(const delta::Entry& entry, std::size_t most_bytes) {
  format_.encode(entry.row, image_);
  const std::size_t length = kImageWord + image_.size() / sizeof(Datum);
  if (bytes() + length * sizeof(Datum) > most_bytes) return false;
  const std::size_t start = starts_.emplace_back(words_.size());
  words_.resize(start + length, boost::container::default_init);
  words_[start] = length;
  write(start, entry.number);
  return true;
}

void Run::set(std::size_t position, const delta::Entry& entry) {
  format_.encode(entry.row, image_);
  write(starts_[position], entry.number);
}

void Run::write(std::size_t start, std::int64_t count) {
  words_[start + kCountWord] = static_cast<Datum>(count);
  image_.copy(reinterpret_cast<char*>(words_.data() + start + kImageWord), image_.size());
}

void Run::clear() {
  words_.clear();
  starts_.clear();
}

void Run::packRest(std::string& to) const {
  const std::size_t start = to.size();
  to.resize(start + bytes() + words_.size() + sizeof(Datum));
  auto* const first = reinterpret_cast<unsigned char*>(to.data());
  unsigned char* end = first + start;
  for (std::size_t position = 1; position < size(); ++position) {
    const std::span<const Datum> before = wordsOf(position - 1);
    const std::span<const Datum> words = wordsOf(position);
    unsigned char* lengths = nullptr;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const Datum difference = words[i] ^ (i < before.size() ? before[i] : 0);
      const std::size_t length = (std::bit_width(difference) + 7) / 8;
      if (i % 2 == 0) lengths = end++;
      *lengths = static_cast<unsigned char>(i % 2 == 0 ? length : *lengths | length << 4U);
      boost::endian::store_little_u64(end, difference);
      end += length;
    }
  }
  to.resize(end - first + sizeof(Datum));
}

void Run::unpackRest(std::string_view packed) {
  const auto* at = reinterpret_cast<const unsigned char*>(packed.data());
  const unsigned char* const end = at + packed.size() - std::min(packed.size(), sizeof(Datum));
  unsigned lengths = 0;
  const auto difference = [&](std::size_t word) {
    lengths = word % 2 == 0 ? *at++ : lengths >> 4U;
    const unsigned length = lengths & 15U;
    if (length > sizeof(Datum) || end - at < length) raiseDamagedRecord();
    const Datum all = boost::endian::load_little_u64(std::exchange(at, at + length));
    return length == sizeof(Datum) ? all : all & ~(~Datum{0} << 8 * length);
  };
  while (at != end) {
    const std::size_t length = difference(0) ^ words_[starts_.back()];
    if (length < kImageWord || length / 2 > packed.size()) raiseDamagedRecord();
    const std::size_t start = starts_.emplace_back(words_.size());
    words_.resize(start + length, boost::container::default_init);
    const std::span<const Datum> before = wordsOf(size() - 2);
    Datum* const words = &words_[start];
    words[0] = length;
    for (std::size_t i = 1; i < length; ++i) words[i] = difference(i) ^ (i < before.size() ? before[i] : 0);
  }
}

}  // namespace kept::store
