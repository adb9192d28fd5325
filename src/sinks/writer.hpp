// Works out what a target should hold, and writes it. Reading the view and writing the target are
// separate steps, so that the sink task can let go of the view before it waits for another server.
// All of it runs as the view's owner.
#pragma once

#include <memory>

#include "row/row_bag.hpp"
#include "sinks/sink.hpp"

namespace kept::sinks {

// Rows of a sink's columns.
struct Rows {
  explicit Rows(const ColumnTypes& types);

  std::shared_ptr<const RowFormat> format;
  std::unique_ptr<RowBag> bag;
};

// These two read the view under the active snapshot, and give one row for each key: with weight 1 if
// the target should hold it, and with weight -1 if it should hold none of that key.
Rows rowsForChange(const Sink& sink, const Rows& change);
Rows allRows(const Sink& sink);

using Progress = FunctionRef<void()>;  // called as the target answers

// Upserts and deletes, so that to do it twice is to do it once. Like all that follow, it leaves final rows
// alone.
void writeRows(
    const Sink& sink, const Rows& wanted, Progress progress = [] {});

// Reads the whole target, and writes where it differs from `allRows`.
void makeEqual(
    const Sink& sink, Rows all, Progress progress = [] {});

// The same for a local target, at these keys alone. They are removed rows of the sink's first columns.
void makeEqualAt(const Sink& sink, const Rows& keys);

// Adds, as such rows, the keys that have a value in one of these further columns of the target or the view.
void addKeysWithValues(const Sink& sink, const std::vector<std::string>& of_target,
                       const std::vector<std::string>& of_view, Rows& keys);

// The rows of the target that `makeEqual` would delete. While the view is unpopulated, all but the final
// ones.
std::int64_t countSurplusRows(const Sink& sink);

// Raises if the target cannot be read.
void probe(const Sink& sink);

}  // namespace kept::sinks
