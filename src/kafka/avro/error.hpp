// Input that breaks Avro's or JSON's rules, or a stated limit.
#pragma once

#include <cstddef>
#include <stdexcept>

namespace kept::avro {

struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Of one message.
inline constexpr int kDeepestNesting = 100;
inline constexpr std::size_t kMostValues = 10'000'000;
inline constexpr std::size_t kMostBytes = std::size_t{64} << 20U;  // as text
inline constexpr std::size_t kLongestDecimal = 512;                // in bytes

}  // namespace kept::avro
