#include "sinks/sink.hpp"

#include "catalog/bindings.hpp"
#include "catalog/columns.hpp"
#include "catalog/key_state.hpp"
#include "pg/builtins.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/catalog.h"
#include "commands/trigger.h"
#include "parser/parse_coerce.h"
}

namespace kept::sinks {
namespace {

using query::ColumnType;

std::string typeName(const ColumnType& column) {
  return catalog::typeName({"", column.type, column.modifier});
}

ColumnType withoutDomain(ColumnType column) {
  column.type = pg::call(getBaseTypeAndTypmod, column.type, &column.modifier);
  return column;
}

bool isText(Oid type) { return type == TEXTOID || type == VARCHAROID; }
bool isDeterministic(Oid collation) {
  return !OidIsValid(collation) || pg::call(get_collation_isdeterministic, collation);
}

// Whether two values are equal in the target exactly when they are in the view.
bool keepsEquality(const ColumnType& from, const ColumnType& to) {
  if (from.collation != to.collation && !(isDeterministic(from.collation) && isDeterministic(to.collation)))
    return false;
  if (pg::isInteger(from.type)) return pg::isInteger(to.type) || to.type == NUMERICOID;
  if (isText(from.type)) return isText(to.type);
  return from.type == to.type && (to.modifier < 0 || to.modifier == from.modifier);
}

void requireTable(const Relation target) {
  const FormData_pg_class* form = target->rd_rel;
  const std::string name = pg::quotedRelationName(RelationGetRelid(target));
  const bool table = form->relkind == RELKIND_RELATION || form->relkind == RELKIND_PARTITIONED_TABLE ||
                     form->relkind == RELKIND_FOREIGN_TABLE;
  if (!table || IsSystemRelation(target))
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, name + " cannot be the target of a sink",
               "A target is an ordinary, partitioned or foreign table."});
  if (form->relpersistence != RELPERSISTENCE_PERMANENT)
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, name + " cannot be the target of a sink",
               "A temporary or unlogged table can lose its rows unnoticed."});
}

ColumnType targetColumn(const Relation target, const std::string& name, const ColumnType& from, bool in_key) {
  const std::string column = "column \"" + name + "\" of " + pg::quotedRelationName(RelationGetRelid(target));
  const AttrNumber number = pg::call(get_attnum, RelationGetRelid(target), name.c_str());
  if (number <= 0)
    pg::raise({ERRCODE_UNDEFINED_COLUMN, column + " does not exist",
               "A sink's target has each of the view's columns, by name."});
  const FormData_pg_attribute* attribute = TupleDescAttr(target->rd_att, number - 1);
  const ColumnType to{attribute->atttypid, attribute->atttypmod, attribute->attcollation, name};
  const std::string types = "It is " + typeName(to) + ", and the view's column is " + typeName(from) + '.';
  Oid source = from.type;
  Oid wanted = to.type;
  if (!pg::call(can_coerce_type, 1, &source, &wanted, COERCION_ASSIGNMENT))
    pg::raise({ERRCODE_DATATYPE_MISMATCH, column + " cannot hold the view's values", types});
  if (in_key && !keepsEquality(withoutDomain(from), withoutDomain(to)))
    pg::raise({ERRCODE_DATATYPE_MISMATCH, column + " does not compare as the view's key does", types,
               "Give it the type and the collation of the view's column."});
  if (in_key &&
      !OidIsValid(pg::call(lookup_type_cache, withoutDomain(from).type, TYPECACHE_CMP_PROC)->cmp_proc))
    pg::raise({ERRCODE_UNDEFINED_OBJECT, "column \"" + from.name + "\" cannot be in a key",
               "Type " + typeName(from) + " has no default btree operator class."});
  return {withoutDomain(to).type, -1, to.collation, name};
}

}  // namespace

Sink openSink(Oid view, const catalog::Declaration& declaration, const catalog::DeclaredSink& declared) {
  Sink sink{view,
            catalog::boundRelation(declared.target),
            pg::relationOwner(view),
            isForeign(declared),
            declared.name,
            declaration.settings};
  if (!OidIsValid(sink.target))
    pg::raise({ERRCODE_UNDEFINED_TABLE, "table " + declared.target + " does not exist"});
  const pg::OpenRelation target(sink.target, AccessShareLock);
  requireTable(target.get());
  requireNothingDeferred(sink.target);
  sink.from = store::typesOf(pg::OpenRelation(view, AccessShareLock)->rd_att);
  sink.from.resize(declared.columns.size());
  for (const int number : declared.key) sink.key.push_back(number - 1);
  for (std::size_t i = 0; i < sink.from.size(); ++i)
    sink.to.push_back(
        targetColumn(target.get(), declared.columns[i], sink.from[i], std::ranges::count(sink.key, i) > 0));
  return sink;
}

// It would fire at commit, outside the restricted operation. SET CONSTRAINTS is no way out, as it would
// outlast the write and change the rest of the caller's transaction.
void requireNothingDeferred(Oid table) {
  const pg::OpenRelation relation(table, AccessShareLock);
  for (int i = 0; relation->trigdesc != nullptr && i < relation->trigdesc->numtriggers; ++i) {
    const Trigger& trigger = relation->trigdesc->triggers[i];
    if (!trigger.tginitdeferred || trigger.tgenabled == TRIGGER_DISABLED) continue;
    const char* constraint = pg::call(get_constraint_name, trigger.tgconstraint);
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
               "a sink cannot write to " + pg::quotedRelationName(table) +
                   ", which has deferred constraint \"" +
                   (constraint != nullptr ? constraint : trigger.tgname) + '"',
               "A sink writes as its view's owner, and can leave no check for the commit.",
               "Make the constraint INITIALLY IMMEDIATE."});
  }
}

bool isForeign(const catalog::DeclaredSink& declared) {
  return pg::call(get_rel_relkind, catalog::boundRelation(declared.target)) == RELKIND_FOREIGN_TABLE;
}

bool containsTrustedKey(Oid view, const std::vector<int>& columns) {
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  const std::vector<int> given = catalog::asSet(columns);
  if (declaration.declared) {
    return std::ranges::any_of(catalog::inspectKeys(view), [&](const catalog::KeyState& state) {
      return state.trusted() && state.deservesTrust() &&
             std::ranges::includes(given, catalog::asSet(state.key.columns));
    });
  }
  const pg::AsRole owner(pg::relationOwner(view), declaration.settings);
  return query::confirmKey(query::storedQuery(view), given).has_value();
}

}  // namespace kept::sinks
