// How a field's values are ordered, and what is stored of the least and the greatest.
#pragma once

#include <string>

#include "query/keys/types.hpp"
#include "row/row_format.hpp"

struct SortSupportData;

namespace kept::stats {

struct Bound {
  std::string value{};     // its bytes, after one that says it is there; empty if it is too long to keep
  std::string sort_key{};  // cut to a fixed length, so equal keys prove nothing
};

// Allocates in the current memory context, which must outlive it.
class Order {
 public:
  // `sort_keys` asks for ICU's sort keys, if the collation is ICU's.
  Order(const ColumnType& type, bool sort_keys);

  [[nodiscard]] bool exists() const { return support_ != nullptr; }
  [[nodiscard]] bool hasSortKeys() const { return collator_ != nullptr; }
  [[nodiscard]] const ValueFormat& format() const { return format_; }
  [[nodiscard]] int compare(Datum left, Datum right) const;  // call it under a guard

  [[nodiscard]] Bound boundAt(Datum value) const;
  [[nodiscard]] bool limits(const Bound& bound) const {
    return !(hasSortKeys() ? bound.sort_key : bound.value).empty();
  }
  // Moves a bound down (-1) or up (1) far enough to take in the value.
  void widen(Bound& bound, Datum value, int direction) const;
  [[nodiscard]] Datum valueOf(const Bound& bound) const { return format_.fromBytes(bound.value.substr(1)); }
  [[nodiscard]] std::string sortKey(Datum text) const;

 private:
  ValueFormat format_;
  SortSupportData* support_ = nullptr;
  const void* collator_ = nullptr;
};

}  // namespace kept::stats
