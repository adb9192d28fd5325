// A sink as it is at present: the label's entry, with its names looked up.
#pragma once

#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "row/row_format.hpp"

namespace kept::sinks {

struct Sink {
  Oid view = 0;
  Oid target = 0;
  Oid owner = 0;  // of the view: the sink has this role's rights
  bool foreign = false;
  std::string name{};
  pg::Settings settings{};
  ColumnTypes from{};                  // the view's columns that are written
  ColumnTypes to{};                    // the target's for each of them, with no domain and no modifier
  std::vector<std::size_t> key{};      // positions in those
  std::vector<std::size_t> updated{};  // those that an UPDATE sets; none only in a local table
  std::vector<std::string> others{};   // the target's further columns that can be written
  std::string final{};  // SQL: whether the target's row t is to be left as it is; empty if none ever is
};

// Locks the target, and raises if it is missing or cannot hold the rows.
// The caller holds RowShareLock or more on the view, so that the names keep their meaning.
Sink openSink(Oid view, const catalog::Declaration& declaration, const catalog::DeclaredSink& declared);

// Raises if a write to the table would queue a trigger for the commit.
void requireNothingDeferred(Oid table);

bool isForeign(const catalog::DeclaredSink& declared);

// Whether these columns contain a key of the view that is trusted at present. Locks its sources.
bool containsTrustedKey(Oid view, const std::vector<int>& columns);

}  // namespace kept::sinks
