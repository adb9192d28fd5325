// One SQL statement of a sink.
//
// In its text, the view has the alias v, the target t, and `rowsName()` names a bag of rows, whose
// columns are c1, c2, ... and then the weight.
#pragma once

#include "query/statement.hpp"
#include "row/row_bag.hpp"
#include "sinks/sink.hpp"

namespace kept::sinks {

std::string rowsName();

class Statement : public query::Statement {
 public:
  Statement(const Sink& sink, const std::string& sql, RowBag* rows = nullptr,
            const ColumnTypes& parameters = {});
};

}  // namespace kept::sinks
