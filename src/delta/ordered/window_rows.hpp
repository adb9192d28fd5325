// The first half of a window's rule: gives the stored rows their new inputs, and says where results may now
// be wrong.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

// A window's state, with the change of its output and the places that are yet to be evaluated.
struct WindowChange {
  const Plan& plan;
  Batch& batch;
  OrderedState& state;
  ChangePtr output;
  ChangePtr places;  // the window's columns, and then a row's number

  [[nodiscard]] std::size_t width() const { return plan.columns.size(); }
  [[nodiscard]] std::size_t inputWidth() const { return plan.input()->columns.size(); }
};

// Space for one row's values, which it does not own.
struct RowParts {
  void append(Row row, std::size_t from, std::size_t to) {
    values.insert(values.end(), row.values + from, row.values + to);
    nulls.insert(nulls.end(), row.nulls + from, row.nulls + to);
  }
  void append(std::int64_t number) {
    values.push_back(number);
    nulls.push_back(false);
  }
  [[nodiscard]] Row row() const { return {values.data(), nulls.data()}; }

  boost::container::small_vector<std::uintptr_t, 16> values;
  boost::container::small_vector<bool, 16> nulls;
};

void placeRows(WindowChange& window, const ChangePtr& input);

}  // namespace kept::delta
