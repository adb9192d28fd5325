// Tells cheaply that a change cannot concern a view: its rows fail the view's simplest filters, or are
// updates of columns that it does not read. It runs no user code and raises no error of the data, so it
// needs neither the view's locks nor its owner's settings.
#pragma once

#include "engine/sources.hpp"
#include "query/row_expressions.hpp"
#include "row/row_format.hpp"

namespace kept::engine {

class SourceChanges;

class Prefilter {
 public:
  // Allocates in the current memory context.
  Prefilter(const algebra::PlanPtr& root, const Source& source, query::Expressions& expressions);
  bool passesAny(SourceChanges& changes);

 private:
  const Source& source_;
  RowFormat format_;
  query::RowExpressions test_;
};

}  // namespace kept::engine
