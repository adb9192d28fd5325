#include "kafka/avro/values.hpp"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <charconv>
#include <chrono>

#include "kafka/avro/error.hpp"

namespace kept::avro {
namespace {

constexpr std::int64_t kSecondsPerDay = 86400;

std::pair<std::int64_t, std::int64_t> divideDown(std::int64_t value, std::int64_t unit) {
  const std::int64_t rest = value % unit;
  return rest < 0 ? std::pair(value / unit - 1, rest + unit) : std::pair(value / unit, rest);
}

// Answers whether it is BC. The calendar repeats every 400 years, and std::chrono's ends at 32767.
bool appendDay(std::string& out, std::int64_t days) {
  const auto [cycles, rest] = divideDown(days, 146097);
  const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{rest}}};
  const std::int64_t year = static_cast<int>(date.year()) + 400 * cycles;
  appendInteger(out, year > 0 ? year : 1 - year, 4);
  out += '-';
  appendInteger(out, static_cast<unsigned>(date.month()), 2);
  out += '-';
  appendInteger(out, static_cast<unsigned>(date.day()), 2);
  return year <= 0;
}

void negate(std::string& bytes) {
  unsigned carry = 1;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, carry >>= 8U) {
    carry += static_cast<unsigned char>(~*byte);
    *byte = static_cast<char>(carry);
  }
}

}  // namespace

void appendInteger(std::string& out, std::int64_t value, std::size_t width) {
  char digits[24];
  const std::size_t length = std::to_chars(digits, std::end(digits), value).ptr - digits;
  if (length < width) out.append(width - length, '0');
  out.append(digits, length);
}

void appendHex(std::string& out, std::string_view bytes) {
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(out));
}

void appendDate(std::string& out, std::int64_t days) {
  if (appendDay(out, days)) out += " BC";
}

void appendTime(std::string& out, std::int64_t count, std::int64_t per_second) {
  if (count < 0 || count > kSecondsPerDay * per_second) throw BadInput("a time of day is out of range");
  const std::int64_t seconds = count / per_second;
  appendInteger(out, seconds / 3600, 2);
  out += ':';
  appendInteger(out, seconds / 60 % 60, 2);
  out += ':';
  appendInteger(out, seconds % 60, 2);
  const std::int64_t microseconds = count % per_second * 1'000'000 / per_second;
  if (microseconds == 0) return;
  out += '.';
  appendInteger(out, microseconds, 6);
  out.erase(out.find_last_not_of('0') + 1);
}

void appendTimestamp(std::string& out, std::int64_t count, std::int64_t per_second, bool zoned) {
  const auto [days, time] = divideDown(count, kSecondsPerDay * per_second);
  const bool bc = appendDay(out, days);
  out += 'T';
  appendTime(out, time, per_second);
  if (zoned) out += "+00:00";
  if (bc) out += " BC";
}

void appendDuration(std::string& out, std::string_view bytes) {
  for (const char* unit : {" months ", " days ", " milliseconds"}) {
    std::int64_t count = 0;
    for (int i = 3; i >= 0; --i) count = count * 256 + static_cast<unsigned char>(bytes[i]);
    bytes.remove_prefix(4);
    appendInteger(out, count);
    out += unit;
  }
}

void appendUuid(std::string& out, std::string_view bytes) {
  for (const std::size_t length : {4, 2, 2, 2, 6}) {
    appendHex(out, bytes.substr(0, length));
    bytes.remove_prefix(length);
    if (!bytes.empty()) out += '-';
  }
}

void appendDecimal(std::string& out, std::string_view bytes, std::size_t scale) {
  if (bytes.size() > kLongestDecimal)
    throw BadInput("a decimal is longer than " + std::to_string(kLongestDecimal) + " bytes");
  if (bytes.empty()) throw BadInput("a decimal has no bytes");
  std::string magnitude(bytes);
  if (static_cast<signed char>(bytes[0]) < 0) {
    negate(magnitude);
    out += '-';
  }
  std::string digits;  // the last first
  for (std::size_t first = 0; (first = magnitude.find_first_not_of('\0', first)) != std::string::npos;) {
    unsigned rest = 0;
    for (std::size_t i = first; i < magnitude.size(); ++i, rest %= 10) {
      rest = rest * 256 + static_cast<unsigned char>(magnitude[i]);
      magnitude[i] = static_cast<char>(rest / 10);
    }
    digits += static_cast<char>('0' + rest);
  }
  digits.resize(std::max(digits.size(), scale + 1), '0');
  if (scale > 0) digits.insert(scale, 1, '.');
  out.append(digits.rbegin(), digits.rend());
}

std::string decimalBytes(std::string_view text) {
  std::string bytes(text.size() / 2 + 2, '\0');
  for (const char digit : text) {
    if (digit == '-' || digit == '.') continue;
    if (digit < '0' || digit > '9') throw BadInput("a decimal cannot be " + std::string(text));
    unsigned carry = digit - '0';
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, carry >>= 8U) {
      carry += 10U * static_cast<unsigned char>(*byte);
      *byte = static_cast<char>(carry);
    }
  }
  if (text.starts_with('-')) negate(bytes);
  std::size_t first = 0;
  while (first + 1 < bytes.size() &&
         bytes[first] == static_cast<char>(static_cast<signed char>(bytes[first + 1]) >> 7))
    ++first;
  return bytes.substr(first);
}

}  // namespace kept::avro
