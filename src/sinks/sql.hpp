// The text of a sink's statements, over rows of one format in a bag (r) or in parameters.
//
// Nulls in a key are equal, but no index or hash join serves IS NOT DISTINCT FROM. So rows are taken
// by the pattern of nulls in their keys, and each pattern has statements of its own.
#pragma once

#include "query/statement.hpp"
#include "row/row_bag.hpp"
#include "sinks/sink.hpp"

namespace kept::sinks {

using Pattern = std::uint32_t;  // a bit for each null in a key
using Term = FunctionRef<std::string(std::size_t column)>;

std::string listOf(const std::vector<std::size_t>& columns, Term term, const char* separator = ", ");
std::string baseTypeName(Oid type);
inline const auto ofRow = [](std::size_t column) { return "r.c" + std::to_string(column + 1); };

class Sql {
 public:
  Sql(const Sink& sink, const RowFormat& format)
      : sink_(sink), types_(format.types()), all_(format.allColumns()) {}

  [[nodiscard]] std::string ofView(std::size_t column) const;
  [[nodiscard]] std::string ofTarget(std::size_t column) const;
  [[nodiscard]] std::string view() const;
  [[nodiscard]] std::string target() const;
  [[nodiscard]] std::string weight() const;
  [[nodiscard]] std::string rowKey() const;
  [[nodiscard]] std::string rowColumns() const;
  [[nodiscard]] std::string viewColumns() const;

  // `weights` is a comparison, such as " > 0".
  [[nodiscard]] std::string rowsWith(Pattern pattern, const char* weights = nullptr) const;
  [[nodiscard]] std::string matchesView(Pattern pattern) const;
  [[nodiscard]] std::string matchesTarget(Pattern pattern) const;

  // For a foreign target, the first two take one row as parameters.
  [[nodiscard]] std::string erase(Pattern pattern, const char* weights) const;
  [[nodiscard]] std::string update(Pattern pattern) const;
  [[nodiscard]] std::string insertAll() const;
  [[nodiscard]] std::string reinsert(Pattern pattern) const;  // an update, as a delete and then an insert
  [[nodiscard]] std::string insertMissing(Pattern pattern) const;

 private:
  [[nodiscard]] std::string nameInTarget(std::size_t column) const;
  [[nodiscard]] bool isNull(Pattern pattern, std::size_t column) const;
  [[nodiscard]] std::string insert() const;
  [[nodiscard]] std::string matches(Pattern pattern, const ColumnTypes& types, Term stored, Term given) const;
  [[nodiscard]] std::string hashCondition() const;

  const Sink& sink_;
  const ColumnTypes& types_;
  const std::vector<std::size_t>& all_;
};

// In a statement's text, the view has the alias v, the target t, and `rowsName()` names a bag of rows, whose
// columns are c1, c2, ... and then the weight.
std::string rowsName();

class Statement : public query::Statement {
 public:
  Statement(const Sink& sink, const std::string& sql, RowBag* rows = nullptr,
            const ColumnTypes& parameters = {});
};

}  // namespace kept::sinks
