#include "stats/fields/layout.hpp"

#include "catalog/columns.hpp"
#include "catalog/readers.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/type_parts.hpp"
#include "query/calls.hpp"
#include "query/keys/types.hpp"
#include "query/make.hpp"
#include "row/packer.hpp"
#include "stats/fields/expression_text.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

pg::RelationCache<LayoutPtr> layouts;
std::set<Oid> composites_in_layouts;
void watchCatalogs() {
  static bool watching = false;
  if (std::exchange(watching, true)) return;
  pg::onInvalidation([](Oid relation) {
    if (composites_in_layouts.contains(relation)) layouts.forget(InvalidOid);
  });
  pg::onCatalogChange({PROCOID, COLLOID, DATABASEOID, NAMESPACEOID, ENUMOID},
                      [](int /*cache*/, std::uint32_t /*row*/) { layouts.forget(InvalidOid); });
}

// Null if the field does not resolve. Its collation becomes a COLLATE around it.
Node* expressionOf(const catalog::Field& field, const Layout& layout, Oid owner) {
  if (const int number = field.column(); number >= 1 && std::cmp_less_equal(number, layout.columns.size())) {
    const ColumnType& column = layout.columns[number - 1];
    return pg::as<Node>(pg::call(makeVar, 1, number, column.type, column.modifier, column.collation, 0));
  }
  Node* expression = nullptr;
  const auto failure = pg::trySubtransaction([&] {
    const pg::AsRole as_owner(owner, layout.settings);
    expression = pg::as<Node>(pg::call(expression_planner, pg::as<Expr>(parseStored(field, layout.columns))));
  });
  if (failure && ERRCODE_TO_CATEGORY(failure->code()) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
      ERRCODE_TO_CATEGORY(failure->code()) != ERRCODE_DATA_EXCEPTION &&
      failure->code() != ERRCODE_UNDEFINED_SCHEMA && failure->code() != ERRCODE_FEATURE_NOT_SUPPORTED) {
    throw pg::Error(*failure);
  }
  return expression;
}

List* fieldExpressionsOf(const Layout& layout) {
  List* expressions = NIL;
  for (const ResolvedField& field : layout.fields) pg::append(expressions, field.expression);
  return expressions;
}

// The enum labels and attribute names in a type, at any depth. They can change while a value does not.
std::string labelsIn(Oid type) {
  Packer labels;
  pg::forEachTypeIn(type, [&](Oid part) {
    if (const Oid relation = pg::call(get_typ_typrelid, part)) {
      composites_in_layouts.insert(relation);
      for (const ColumnType& attribute : typesOf(pg::call(lookup_rowtype_tupdesc_copy, part, -1)))
        labels << attribute.name;
    }
    if (!pg::call(type_is_enum, part)) return;
    for (const auto& [value, label] : catalog::labelsOfEnum(part)) labels << value << label;
  });
  return labels.bytes();
}

// Targets are named by their values' text, and a function may read the text of its arguments.
std::string labelsBehind(Node* expression) {
  std::string labels = labelsIn(query::typeOf(expression));
  for (const Node* column : pg::nodesIn(expression, T_Var)) {
    if (column != expression) labels += labelsIn(query::typeOf(column));
  }
  return labels;
}

ResolvedField resolveField(const catalog::Field& field, Node* expression, const pg::Settings& settings) {
  const ColumnType type = catalog::typeOf(expression);
  const bool reads_settings = pg::call(contain_mutable_functions, expression);
  Packer signature;
  signature << field.collation.empty() << pg::call(nodeToString, expression) << functionVersions(expression)
            << query::actualCollatorVersion(type.collation)
            << query::recordedCollatorVersion(type.collation).value_or("") << labelsBehind(expression);
  for (const auto& setting : reads_settings ? settings : pg::Settings{}) signature << setting.second;
  return {field,          expression,
          type,           Order(type, !field.collation.empty()),
          reads_settings, hashOf(signature.bytes())};
}

}  // namespace

ColumnTypes Layout::partitionTypes() const {
  return catalog::mapped(partition, [&](std::size_t field) { return fields[field].type; });
}

const ResolvedField* Layout::find(int id) const {
  const auto found = std::ranges::find(fields, id, [](const ResolvedField& each) { return each.field.id; });
  return found != fields.end() ? &*found : nullptr;
}

LayoutPtr layoutFor(catalog::Declaration declaration, const ColumnTypes& columns, Oid owner) {
  const auto layout = std::make_shared<Layout>();
  const pg::InContext in_layout(layout->memory);
  layout->columns = columns;
  layout->settings = declaration.settings;
  declaration.fields.addColumns(layout->columns.size());
  Packer signature;
  for (const catalog::Field& field : declaration.fields.list) {
    Node* expression = expressionOf(field, *layout, owner);
    if (expression != nullptr)
      signature << field.id
                << layout->fields.emplace_back(resolveField(field, expression, layout->settings)).signature;
  }
  for (const int id : declaration.fields.partition_by) {
    const ResolvedField* found = layout->find(id);
    layout->partition.push_back(found != nullptr ? found - layout->fields.data() : layout->fields.size());
    signature << id;
  }
  if (std::ranges::count(layout->partition, layout->fields.size()) > 0) layout->partition.clear();
  for (const auto& setting : layout->partitioned() ? layout->settings : pg::Settings{})
    signature << setting.second;
  layout->signature = hashOf(signature.bytes());
  return layout;
}

LayoutPtr layoutOf(Oid view) {
  watchCatalogs();
  return layouts.get(view, [&] {
    const pg::OpenRelation locked(view, AccessShareLock);
    return layoutFor(catalog::requireDeclaration(view), typesOf(locked->rd_att), pg::relationOwner(view));
  });
}

std::string functionVersions(const void* tree) {
  Packer versions;
  for (Node* node : pg::nodesIn(tree)) {
    for (const Oid function : query::functionsOf(node)) {
      if (const pg::CachedRow row(PROCOID, function); row && !pg::isBuiltIn(function))
        versions << function << HeapTupleHeaderGetRawXmin(row.tuple()->t_data);
    }
  }
  return versions.bytes();
}

FieldValues::FieldValues(const Layout& layout)
    : layout_(layout),
      partition_format_(layout.partitionTypes()),
      build_name_(pg::as<FunctionCallInfoBaseData>(
          pg::allocate<char>(SizeForFunctionCallInfo(layout.partition.size())))),
      expressions_(layout.columns, NIL, fieldExpressionsOf(layout)),
      values_(layout.fields.size()),
      partition_values_(layout.partition.size()) {
  List* arguments = NIL;
  for (const std::size_t field : layout.partition) pg::append(arguments, layout.fields[field].expression);
  build_name_->nargs = static_cast<short>(layout.partition.size());
  build_name_->flinfo = pg::allocate<FmgrInfo>();
  pg::call(fmgr_info, F_JSONB_BUILD_ARRAY_ANY, build_name_->flinfo);
  build_name_->flinfo->fn_expr = query::makeCall(F_JSONB_BUILD_ARRAY_ANY, JSONBOID, arguments);
}

const std::string& FieldValues::targetOf(Row row) {
  expressions_.compute(row, layout_.partition, partition_values_);
  const pg::InContext in_row(rowMemory());
  partition_format_.encode(partition_values_.row(), image_);
  if (const auto found = names_.find(image_); found != names_.end()) return found->second;
  const char* name = !layout_.partitioned() ? kOnlyTarget : pg::guard([&] {
    for (std::size_t i = 0; i < partition_format_.width(); ++i) {
      NullableDatum& argument =
          build_name_->args[i] = {partition_values_.values[i], partition_values_.nulls[i]};
      // 1.0 and 1.00 are one target.
      if (!argument.isnull && getBaseType(partition_format_.types()[i].type) == NUMERICOID)
        argument.value = DirectFunctionCall1(numeric_trim_scale, argument.value);
    }
    return DatumGetCString(DirectFunctionCall1(jsonb_out, FunctionCallInvoke(build_name_)));
  });
  return names_[image_] = name;
}

Row FieldValues::all(Row row) {
  expressions_.compute(row, values_);
  return values_.row();
}

}  // namespace kept::stats
