// Hashes and compares a row's leading group keys by their own equality, with nulls equal.
#pragma once

#include <vector>

#include "query/expressions.hpp"
#include "row/row_format.hpp"

struct FmgrInfo;

namespace kept::store {

// Whether values that the key calls equal always have the same image. 1.0 and 1.00 do not.
bool isExact(const algebra::Key& key, const ColumnType& type);

class GroupKeys {
 public:
  GroupKeys(const algebra::Keys& keys,
            const query::Expressions& expressions);  // in the current memory context

  [[nodiscard]] std::size_t size() const { return parts_.size(); }
  [[nodiscard]] const RowFormat& format() const { return format_; }
  [[nodiscard]] bool exact() const { return exact_; }
  [[nodiscard]] std::int64_t hash(Row key) const { return hash(key, format_.allColumns()); }
  [[nodiscard]] bool equal(Row left, Row right) const { return equal(left, right, format_.allColumns()); }
  // The same for rows that have the keys at these positions.
  [[nodiscard]] std::int64_t hash(Row row, const std::vector<std::size_t>& positions) const {
    if (!one_word_) return hashOfParts(row, positions);
    return row.nulls[positions[0]]
               ? 0
               : static_cast<std::int64_t>(format_.value(0).hash(row.values[positions[0]]));
  }
  [[nodiscard]] bool equal(Row left, Row right, const std::vector<std::size_t>& positions) const;
  // Whether no two groups have this hash. No two words do, but a null has that of one.
  [[nodiscard]] bool isUnique(std::int64_t hash) const { return parts_.empty() || (one_word_ && hash != 0); }

 private:
  struct Part {
    FmgrInfo* equals = nullptr;  // none where images decide
    FmgrInfo* hashes = nullptr;
    bool by_fields = false;
  };

  [[nodiscard]] std::int64_t hashOfParts(Row row, const std::vector<std::size_t>& positions) const;
  [[nodiscard]] std::uint64_t hashByEquality(std::size_t part, Datum value) const;
  [[nodiscard]] bool equalByOperator(std::size_t part, Datum left, Datum right) const;

  RowFormat format_;
  std::vector<Part> parts_;
  bool exact_ = true;
  bool one_word_ = false;  // there is one key, which is exact and passed by value
};

}  // namespace kept::store
