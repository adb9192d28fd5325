// A view's fields and partition expressions, resolved from its label and ready to be evaluated.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "pg/memory.hpp"
#include "query/row_expressions.hpp"
#include "stats/order.hpp"

namespace kept::stats {

struct ResolvedField {
  catalog::Field field;
  Node* expression;  // over the Vars (1, n)
  ColumnType type;   // with the collation that its bounds follow
  Order order;
  bool reads_settings;
  // Covers all that its values and their order depend on, the collator's version included.
  // Statistics that were stored under another signature are ignored.
  std::uint64_t signature;
};

// A field whose expression no longer resolves, as after DROP FUNCTION, is left out. If that is a
// partition expression, the view has the one target [].
struct Layout {
  pg::Arena memory{"pg_kept fields"};
  ColumnTypes columns{};
  std::vector<ResolvedField> fields{};
  std::vector<std::size_t> partition{};  // positions in `fields`
  pg::Settings settings{};
  std::uint64_t signature = 0;

  [[nodiscard]] bool partitioned() const { return !partition.empty(); }
  [[nodiscard]] ColumnTypes partitionTypes() const;
  [[nodiscard]] const ResolvedField* find(int id) const;  // null if it is left out
};
using LayoutPtr = std::shared_ptr<const Layout>;

LayoutPtr layoutOf(Oid view);
// That which a view would have.
LayoutPtr layoutFor(catalog::Declaration declaration, const ColumnTypes& columns, Oid owner);

inline constexpr const char* kOnlyTarget = "[]";

// Computes fields for one of the view's rows at a time. It needs the view's pinned settings.
class FieldValues {
 public:
  explicit FieldValues(const Layout& layout);

  // Each result is valid until the next call.
  const std::string& targetOf(Row row);  // a JSON array, the same text for the same target
  Row all(Row row);
  [[nodiscard]] MemoryContextData* rowMemory() const { return expressions_.rowMemory(); }

 private:
  const Layout& layout_;
  RowFormat partition_format_;
  FunctionCallInfoBaseData* build_name_;
  std::string image_;
  std::unordered_map<std::string, std::string> names_;  // by the image of the partition values
  query::RowExpressions expressions_;
  RowBuffer values_;
  RowBuffer partition_values_;
};

// Changes when a user's function that the tree calls is replaced.
std::string functionVersions(const void* tree);

}  // namespace kept::stats
