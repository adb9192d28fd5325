#include "stats/fields/fields.hpp"

#include "catalog/declaration/bindings.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "engine/checks/built_ins.hpp"
#include "pg/names.hpp"
#include "pg/values/sql_text.hpp"
#include "pg/values/type_parts.hpp"
#include "query/make.hpp"
#include "stats/fields/expression_text.hpp"
#include "stats/statistics.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

constexpr std::size_t kMostPartitionExpressions = 32;

// A COLLATE around the whole expression names the field's collation, unless one is given.
catalog::Field& fieldFor(catalog::Fields& fields, Node* expression, Oid collation) {
  for (; IsA(expression, CollateExpr); expression = pg::as<Node>(pg::as<CollateExpr>(expression)->arg)) {
    if (!OidIsValid(collation)) collation = pg::as<CollateExpr>(expression)->collOid;
  }
  if (!OidIsValid(collation)) return fields.findOrAdd(storedText(expression), "");
  if (const Oid type = query::typeOf(expression); !pg::call(type_is_collatable, type)) {
    pg::raise({ERRCODE_DATATYPE_MISMATCH,
               "collations are not supported by type " + std::string(pg::call(format_type_be, type)), "",
               "Leave out the collation."});
  }
  const pg::WithSettings portable(portableSettings());
  return fields.findOrAdd(storedText(expression), pg::call(generate_collation_name, collation));
}

bool printsObjectNames(Oid type) {
  return engine::holdsObjectNames(type) ||
         pg::containsType(type, [](Oid part) { return part == REGCONFIGOID || part == REGDICTIONARYOID; });
}

void dropUnusedFields(catalog::Fields& fields) {
  std::erase_if(fields.list, [&](const catalog::Field& field) {
    return field.column() == 0 && !field.requested && !fields.partitionsBy(field.id);
  });
}

void addFieldsOfIndex(catalog::Fields& fields, Relation index, const ColumnTypes& columns) {
  // A partial index's expression may fail on the rows that it leaves out.
  if (pg::call(RelationGetIndexPredicate, index) != NIL) return;
  const List* expressions = NIL;  // as written: the relcache has them simplified
  if (const auto stored =
          pg::CachedRow(INDEXRELID, RelationGetRelid(index)).attribute(Anum_pg_index_indexprs))
    expressions = pg::as<List>(pg::call(stringToNode, pg::copyText(catalog::textOf(stored))));
  for (int i = 0, next = 0; i < index->rd_index->indnkeyatts; ++i) {
    const int number = index->rd_index->indkey.values[i];
    const ColumnType column = number > 0 ? columns[number - 1] : ColumnType{};
    auto* expression = pg::as<Node>(
        number > 0 ? pg::call(makeVar, 1, number, column.type, column.modifier, column.collation, 0)
                   : list_nth(expressions, next++));
    const Oid collation = index->rd_indcollation[i] != pg::call(exprCollation, expression)
                              ? index->rd_indcollation[i]
                              : InvalidOid;
    if (number > 0 && !OidIsValid(collation)) continue;
    if (IsA(expression, FuncExpr) &&
        pg::as<FuncExpr>(expression)->funcid == pg::extensionFunction("row_hash"))
      continue;
    if (pg::trySubtransaction([&] { requireFunctionOfRow(expression); })) continue;
    fields.addColumns(columns.size());
    fieldFor(fields, expression, collation).requested = true;
  }
}

Oid findCollation(const std::string& name) {
  for (const std::vector<std::string>& parts : {std::vector{name}, catalog::partsOfName(name)}) {
    if (const Oid collation =
            parts.empty() ? InvalidOid : pg::call(get_collation_oid, catalog::nameList(parts), true))
      return collation;
  }
  pg::raise({ERRCODE_UNDEFINED_OBJECT, "collation \"" + name + "\" does not exist", "",
             "pg_collation lists the collations."});
}

catalog::Declaration lockToChangeFields(Oid view, const char* routine) {
  catalog::lockOwned(view, routine, ExclusiveLock);
  catalog::Declaration declaration = catalog::requireDeclaration(view);
  declaration.fields.addColumns(catalog::columnsOf(view).size());
  return declaration;
}

int addField(Oid view, const std::string& text, const std::optional<std::string>& collation) {
  catalog::Declaration declaration = lockToChangeFields(view, "kept.add_field");
  const std::vector<Node*> expressions = parseExpressions(text, catalog::columnsOf(view));
  if (expressions.size() != 1)
    pg::raise({ERRCODE_SYNTAX_ERROR, "a field has one expression", "", "Call kept.add_field for each."});
  catalog::Field& field =
      fieldFor(declaration.fields, expressions.front(), collation ? findCollation(*collation) : InvalidOid);
  field.requested = field.column() == 0;
  storeFields(view, declaration);
  return field.id;
}

void dropField(Oid view, int id) {
  catalog::Declaration declaration = lockToChangeFields(view, "kept.drop_field");
  std::vector<catalog::Field>& list = declaration.fields.list;
  const auto field = std::ranges::find(list, id, &catalog::Field::id);
  const std::string name =
      "field " + std::to_string(id) + " of materialized view " + pg::quotedRelationName(view);
  if (field == list.end())
    pg::raise({ERRCODE_UNDEFINED_OBJECT, name + " does not exist", "", "kept.fields lists the fields."});
  if (field->column() != 0)
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, "cannot drop " + name, "It is a stored column."});
  if (declaration.fields.partitionsBy(id)) {
    pg::raise({ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop " + name, "The view is partitioned by it.",
               "Change kept.partition_by first."});
  }
  list.erase(field);
  storeFields(view, declaration);
}

}  // namespace

void setPartitionBy(catalog::Fields& fields, const std::string& text, const ColumnTypes& columns) {
  const std::vector<Node*> expressions = parseExpressions(pg::bareList(text), columns);
  if (expressions.size() > kMostPartitionExpressions)
    pg::raise({ERRCODE_TOO_MANY_COLUMNS, "kept.partition_by takes at most 32 expressions"});
  fields.addColumns(columns.size());
  fields.partition_by.clear();
  for (Node* expression : expressions) {
    while (IsA(expression, CollateExpr)) expression = pg::as<Node>(pg::as<CollateExpr>(expression)->arg);
    if (const Oid type = query::typeOf(expression); printsObjectNames(type)) {
      pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
                 "cannot partition by a value of type " + std::string(pg::call(format_type_be, type)),
                 "Its text, which would name the target, changes when an object is renamed.",
                 "Cast it to oid."});
    }
    const catalog::Field& field = fieldFor(fields, expression, InvalidOid);
    if (fields.partitionsBy(field.id)) {
      pg::raise({ERRCODE_DUPLICATE_COLUMN,
                 withColumnNames(field.expression, columns) + " appears twice in kept.partition_by"});
    }
    fields.partition_by.push_back(field.id);
  }
  dropUnusedFields(fields);
}

void resetPartitionBy(catalog::Fields& fields) {
  fields.partition_by.clear();
  dropUnusedFields(fields);
}

std::string partitionByText(const catalog::Fields& fields, const ColumnTypes& columns) {
  return pg::join(catalog::mapped(fields.partition_by, [&](int id) {
    return withColumnNames(std::ranges::find(fields.list, id, &catalog::Field::id)->expression, columns);
  }));
}

void adoptFields(catalog::Fields& fields, const catalog::Fields& given, const ColumnTypes& columns) {
  if (fields.last_id > 0) fields.addColumns(columns.size());
  if (!given.partition_by.empty()) setPartitionBy(fields, partitionByText(given, columns), columns);
}

void addIndexFields(catalog::Fields& fields, Oid view) {
  const pg::AsRole owner(pg::relationOwner(view));
  const pg::OpenRelation relation(view, AccessShareLock);
  for (const Oid index : pg::each<Oid>(pg::call(RelationGetIndexList, relation.get())))
    addFieldsOfIndex(fields, pg::OpenRelation(index, AccessShareLock).get(), catalog::columnsOf(view));
}

void fieldsChanged(Oid view) {
  if (!pg::isPopulated(view)) return;
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const pg::AsRole as_owner(pg::relationOwner(view), catalog::requireDeclaration(view).settings);
  rebuildStatistics(view);
}

void storeFields(Oid view, const catalog::Declaration& declaration) {
  if (declaration.fields == catalog::requireDeclaration(view).fields) return;
  catalog::writeDeclaration(view, declaration);
  fieldsChanged(view);
}

}  // namespace kept::stats

using namespace kept;

KEPT_FUNCTION(kept_add_field) {
  if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "kept.add_field needs a view and an expression"});
  const auto collation = PG_ARGISNULL(2) ? std::nullopt : std::optional(catalog::textOf(PG_GETARG_DATUM(2)));
  PG_RETURN_INT32(stats::addField(PG_GETARG_OID(0), catalog::textOf(PG_GETARG_DATUM(1)), collation));
}

KEPT_FUNCTION(kept_drop_field) {
  if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "kept.drop_field needs a view and a field id"});
  stats::dropField(PG_GETARG_OID(0), PG_GETARG_INT32(1));
  PG_RETURN_VOID();
}
