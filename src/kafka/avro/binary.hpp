// The primitives of Avro's binary encoding.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "kafka/avro/error.hpp"

namespace kept::avro {

template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::size_t left() const { return rest_.size(); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw BadInput("the data is truncated");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::int64_t readLong() {
    std::uint64_t zigzag = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      if (shift == 63 && byte > 1) throw BadInput("a long has more than 64 bits");
      zigzag |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return static_cast<std::int64_t>((zigzag >> 1U) ^ (0 - (zigzag & 1U)));
    }
  }

  std::int32_t readInt() {
    const std::int64_t value = readLong();
    if (value != static_cast<std::int32_t>(value)) throw BadInput("an int has more than 32 bits");
    return static_cast<std::int32_t>(value);
  }

  std::string_view readBytes() {
    const std::int64_t length = readLong();
    if (length < 0) throw BadInput("a length is negative");
    return take(length);
  }

  template <class Real>
  Real readReal() {
    BitsOf<Real> bits = 0;
    const std::string_view bytes = take(sizeof(Real));
    for (std::size_t i = sizeof(Real); i-- > 0;) bits = (bits << 8U) | static_cast<unsigned char>(bytes[i]);
    return std::bit_cast<Real>(bits);
  }

 private:
  std::string_view rest_;
};

inline void writeLong(std::string& out, std::int64_t value) {
  std::uint64_t zigzag = (static_cast<std::uint64_t>(value) << 1U) ^ static_cast<std::uint64_t>(value >> 63);
  for (; zigzag >= 0x80; zigzag >>= 7U) out += static_cast<char>(zigzag | 0x80U);
  out += static_cast<char>(zigzag);
}

inline void writeBytes(std::string& out, std::string_view bytes) {
  writeLong(out, static_cast<std::int64_t>(bytes.size()));
  out += bytes;
}

template <class Real>
void writeReal(std::string& out, Real value) {
  const auto bits = std::bit_cast<BitsOf<Real>>(value);
  for (std::size_t i = 0; i < sizeof(Real); ++i) out += static_cast<char>(bits >> (8 * i));
}

}  // namespace kept::avro
