// Numbers and strings, one after another, as a string of bytes that can be stored.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace kept {

template <class T>
concept PackedAsItIs =
    std::is_trivially_copyable_v<T> && !std::is_class_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T>;

class Packer {
 public:
  template <PackedAsItIs Number>
  Packer& operator<<(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
    return *this;
  }
  Packer& operator<<(std::string_view text) {
    *this << static_cast<std::uint32_t>(text.size());
    bytes_ += text;
    return *this;
  }
  Packer& operator<<(const std::optional<std::uint64_t>& number) {
    return *this << number.has_value() << number.value_or(0);
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <PackedAsItIs Number>
  Unpacker& operator>>(Number& number) {
    std::memcpy(&number, take(sizeof(number)).data(), sizeof(number));
    return *this;
  }
  Unpacker& operator>>(std::string& text) {
    text = take(next<std::uint32_t>());
    return *this;
  }
  Unpacker& operator>>(std::optional<std::uint64_t>& number) {
    const auto present = next<bool>();
    number = next<std::uint64_t>();
    if (!present) number.reset();
    return *this;
  }

  template <class Value>
  Value next() {
    Value value{};
    *this >> value;
    return value;
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t size);

  std::string_view rest_;
};

[[noreturn]] void raiseDamagedRecord();
std::uint64_t hashOf(std::string_view bytes);
std::uintptr_t byteaOf(std::string_view bytes);  // in the current memory context
std::string_view bytesOf(std::uintptr_t bytea);  // detoasted there, if need be

}  // namespace kept
