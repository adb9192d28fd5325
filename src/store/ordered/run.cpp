// An entry is words: their number, its count, and its row's image. Packed, each eight of them are a byte
// whose bits tell which differ from those of the entry before, and then only those.
#include "store/ordered/run.hpp"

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
  format_.decode(reinterpret_cast<const char*>(words + kImageWord), row_);
  return {row_.row(), static_cast<std::int64_t>(words[kCountWord])};
}

bool Run::add(const delta::Entry& entry, std::size_t most_bytes) {
  format_.encode(entry.row, image_);
  const std::size_t length = kImageWord + image_.size() / sizeof(Datum);
  if (bytes() + length * sizeof(Datum) > most_bytes) return false;
  const std::size_t start = starts_.emplace_back(words_.size());
  words_.resize(start + length);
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
  std::size_t end = to.size();
  to.resize(end + bytes() + words_.size());
  for (std::size_t position = 1; position < size(); ++position) {
    const std::span<const Datum> before = wordsOf(position - 1);
    const std::span<const Datum> words = wordsOf(position);
    for (std::size_t i = 0, bits = 0; i < words.size(); ++i) {
      if (i % 8 == 0) bits = end++;
      if (i < before.size() && words[i] == before[i]) continue;
      to[bits] = static_cast<char>(to[bits] | 1 << i % 8);
      std::memcpy(&to[end], &words[i], sizeof(Datum));
      end += sizeof(Datum);
    }
  }
  to.resize(end);
}

void Run::unpackRest(std::string_view packed) {
  for (Unpacker reader(packed); !reader.done();) {
    const std::size_t before = starts_.back();
    const std::size_t start = starts_.emplace_back(words_.size());
    std::uint8_t bits = 0;
    for (std::size_t i = 0; i == 0 || i < words_[start]; ++i) {
      if (i % 8 == 0) reader >> bits;
      words_.push_back((bits >> i % 8 & 1) != 0 ? reader.next<Datum>() : words_.at(before + i));
    }
  }
}

}  // namespace kept::store
