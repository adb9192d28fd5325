// Rows as strings of bytes. Two rows have the same image exactly when their stored values are the
// same, however those were compressed or toasted. So 1.0 and 1.00 differ, and json can be compared.
#pragma once

#include <boost/container/small_vector.hpp>
#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "delta/engine.hpp"
#include "row/column_type.hpp"

namespace kept {

using delta::Row;
using delta::Sink;
using delta::Weight;

// Where a row is stored.
struct RowId {
  std::uint32_t block;
  std::uint16_t offset;

  auto operator<=>(const RowId&) const = default;
};

// Space for one row's values.
struct RowBuffer {
  explicit RowBuffer(std::size_t width) : values(width), nulls(width) {}
  [[nodiscard]] Row row() const { return {values.data(), nulls.data()}; }
  void set(std::size_t column, Datum value, bool null) {
    values[column] = value;
    nulls[column] = null;
  }
  void pick(Row from, const std::vector<std::size_t>& positions) {
    for (std::size_t i = 0; i < positions.size(); ++i)
      set(i, from.values[positions[i]], from.nulls[positions[i]]);
  }

  boost::container::small_vector<Datum, 16> values;
  boost::container::small_vector<bool, 16> nulls;
};

inline std::uint64_t combineHashes(std::uint64_t first, std::uint64_t second) {
  return (first ^ (first >> 29U)) * 0x9E3779B97F4A7C15ULL + second;
}

// How the values of one type are held.
class ValueFormat {
 public:
  explicit ValueFormat(Oid type);
  [[nodiscard]] bool holdsRows() const { return composite_ != 0; }

  [[nodiscard]] bool byValue() const { return by_value_; }
  // Of a value that is passed by reference, and lies in an image.
  [[nodiscard]] std::string_view decodedBytes(Datum value) const;

  // Calls `use` with the value's bytes, without a varlena's header.
  void withBytes(Datum value, FunctionRef<void(std::string_view)> use) const;
  // The same, but bytes that are alike in every process, and serve only to be compared.
  void withPortableBytes(Datum value, FunctionRef<void(std::string_view)> use) const;
  // Users' indexes hold these hashes, so the function must never change.
  [[nodiscard]] std::uint64_t hash(Datum value) const {
    return by_value_ ? combineHashes(combineHashes(normalized(value), 1), 1) : hashOfBytes(value);
  }
  [[nodiscard]] bool sameImage(Datum left, Datum right) const {
    return by_value_ ? normalized(left) == normalized(right) : sameBytes(left, right);
  }
  [[nodiscard]] Datum fromBytes(std::string_view bytes) const;  // the reverse of `withBytes`
  [[nodiscard]] Datum copy(Datum value) const;                  // detoasted, in the current memory context
  void free(Datum copy) const;

 private:
  friend class RowFormat;
  // The bits of a Datum beyond the value's own length depend on where it came from.
  [[nodiscard]] Datum normalized(Datum by_value) const {
    return length_ == 4   ? static_cast<Datum>(static_cast<std::int32_t>(by_value))
           : length_ == 2 ? static_cast<Datum>(static_cast<std::int16_t>(by_value))
           : length_ == 1 ? static_cast<Datum>(static_cast<char>(by_value))
                          : by_value;
  }
  [[nodiscard]] std::uint64_t hashOfBytes(Datum value) const;
  [[nodiscard]] bool sameBytes(Datum left, Datum right) const;

  std::int16_t length_ = 0;
  bool by_value_ = false;
  Oid composite_ = 0;  // the type, if it is a row type or an array of one
};

class RowFormat {
 public:
  explicit RowFormat(ColumnTypes types);

  [[nodiscard]] const ColumnTypes& types() const { return types_; }
  [[nodiscard]] std::size_t width() const { return types_.size(); }
  [[nodiscard]] const ValueFormat& value(std::size_t column) const { return values_[column]; }

  // An image's length is a multiple of 8, and decoding needs it to start at such an address.
  void encode(Row row, std::string& image) const;
  void decode(const char* image, RowBuffer& row) const;  // the values point into the image
  // The same, but the row lies in the image itself if it can, and else in `space`.
  Row rowIn(const char* image, RowBuffer& space) const {
    if (by_value_)
      return {reinterpret_cast<const Datum*>(image + first_word_), reinterpret_cast<const bool*>(image)};
    decode(image, space);
    return space.row();
  }

  [[nodiscard]] std::uint64_t hash(Row row, const std::vector<std::size_t>& columns) const;
  [[nodiscard]] bool same(Row left, Row right, const std::vector<std::size_t>& columns) const;
  [[nodiscard]] const std::vector<std::size_t>& allColumns() const { return all_; }

 private:
  void appendReferenced(Row row, std::string& image) const;

  ColumnTypes types_;
  std::vector<ValueFormat> values_;
  std::vector<std::size_t> all_;
  std::size_t first_word_;  // its offset in an image
  bool by_value_ = true;    // as all values are passed
};

}  // namespace kept
