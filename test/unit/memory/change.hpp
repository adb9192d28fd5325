// Rows and changes as the rules see them.
#pragma once

#include "delta/engine.hpp"
#include "evaluator.hpp"

namespace kept::test {

inline Tuple tupleOf(delta::Row row, std::size_t width) {
  Tuple tuple(width);
  for (std::size_t i = 0; i < width; ++i) {
    if (!row.nulls[i]) tuple[i] = row.values[i];
  }
  return tuple;
}

struct RowOf {
  explicit RowOf(const Tuple& tuple) {
    for (const Value value : tuple) {
      values.push_back(value.value_or(0));
      nulls.push_back(!value);
    }
  }
  [[nodiscard]] delta::Row row() const { return {values.data(), nulls.data()}; }

  boost::container::small_vector<std::uintptr_t, 16> values;
  boost::container::small_vector<bool, 16> nulls;
};

inline void emit(const Tuple& tuple, delta::Weight weight, delta::Sink sink) {
  sink(RowOf(tuple).row(), weight);
}

struct MemoryChange final : delta::Change {
  explicit MemoryChange(std::size_t width) : width(width) {}
  void add(delta::Row row, delta::Weight weight) override { addTo(bag, tupleOf(row, width), weight); }
  void forEach(delta::Sink sink) override {
    for (const auto& [row, weight] : bag) emit(row, weight, sink);
  }
  std::size_t size() override { return bag.size(); }

  std::size_t width;
  Bag bag;
};

inline Bag& bagIn(delta::Change& change) { return static_cast<MemoryChange&>(change).bag; }
inline Bag contentOf(const delta::ChangePtr& change) { return change ? bagIn(*change) : Bag(); }

}  // namespace kept::test
