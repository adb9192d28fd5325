// Reads kept.schema as the body of a CREATE TABLE, and refuses all of that grammar but names, types,
// NULL, NOT NULL, PRIMARY KEY and UNIQUE.
#include <array>
#include <string_view>

#include "catalog/declaration/label.hpp"
#include "ddl/schema/schema.hpp"
#include "pg/compat/ddl.hpp"
#include "pg/postgres.hpp"
#include "pg/values/sql_text.hpp"

extern "C" {
#include "parser/parse_type.h"
}

namespace kept::ddl {
namespace {

constexpr std::string_view kPrefix = "CREATE TABLE kept (";
constexpr std::array<std::string_view, 6> kSerialTypes{"smallserial", "serial",  "bigserial",
                                                       "serial2",     "serial4", "serial8"};

// Null for what a schema may hold.
const char* refusedWord(const Constraint* constraint) {
  static const std::map<ConstrType, const char*> kByKind{{CONSTR_DEFAULT, "DEFAULT"},
                                                         {CONSTR_CHECK, "CHECK"},
                                                         {CONSTR_FOREIGN, "REFERENCES"},
                                                         {CONSTR_IDENTITY, "GENERATED"},
                                                         {CONSTR_GENERATED, "GENERATED"},
                                                         {CONSTR_EXCLUSION, "EXCLUDE"},
                                                         {CONSTR_ATTR_DEFERRABLE, "DEFERRABLE"},
                                                         {CONSTR_ATTR_DEFERRED, "DEFERRABLE"},
                                                         {CONSTR_ATTR_NOT_DEFERRABLE, nullptr},
                                                         {CONSTR_ATTR_IMMEDIATE, nullptr}};
  const ConstrType kind = constraint->contype;
  if (kind != CONSTR_NULL && kind != CONSTR_NOTNULL && kind != CONSTR_PRIMARY && kind != CONSTR_UNIQUE)
    return kByKind.contains(kind) ? kByKind.at(kind) : "ENFORCED";
  if (constraint->deferrable) return "DEFERRABLE";
  if (constraint->including != NIL) return "INCLUDE";
  if (constraint->options != NIL) return "WITH";
  if (constraint->indexname != nullptr || constraint->indexspace != nullptr) return "USING INDEX";
  if (constraint->is_no_inherit) return "NO INHERIT";
  if (constraint->skip_validation) return "NOT VALID";
  return pg::hasWithoutOverlaps(constraint) ? "WITHOUT OVERLAPS" : nullptr;
}

class SchemaReader {
 public:
  explicit SchemaReader(const std::string& text) : text_(text) {
    state_->p_sourcetext = pg::copyText(std::string(kPrefix) + text);
  }

  Schema read() {
    // The parentheses are balanced, so the text cannot end the list that it stands in.
    const List* statements = pg::parseEdited(text_, pg::bareList(text_), std::string(kPrefix), "\n)");
    const List* elements = pg::as<CreateStmt>(pg::as<RawStmt>(linitial(statements))->stmt)->tableElts;
    for (const Node* element : pg::each<Node>(elements)) {
      if (IsA(element, TableLikeClause)) refuse("LIKE", pg::as<TableLikeClause>(element)->relation->location);
      if (IsA(element, ColumnDef)) addColumn(pg::as<ColumnDef>(element));
      if (IsA(element, Constraint)) constraints_.push_back({pg::as<Constraint>(element), 0});
    }
    for (const Placed& placed : constraints_) addNullability(placed);
    schema_.not_null = catalog::asSet(schema_.not_null);
    for (const Placed& placed : constraints_) addKey(placed);
    return schema_;
  }

 private:
  struct Placed {
    const Constraint* constraint;
    int column;  // 0 for a table constraint
  };

  [[noreturn]] void fail(int location, const pg::Report& report) const {
    pg::raiseAt(text_, std::max<std::size_t>(std::max(location, 0), kPrefix.size()) - kPrefix.size(), report);
  }

  [[noreturn]] void refuse(const std::string& what, int location, const std::string& hint = "") const {
    fail(location, {ERRCODE_FEATURE_NOT_SUPPORTED, what + " is not allowed in the schema of a kept view",
                    "A schema has names, types, NOT NULL, PRIMARY KEY and UNIQUE.", hint});
  }

  void addColumn(const ColumnDef* definition) {
    const int location = definition->location;
    if (definition->collClause != nullptr)
      refuse("COLLATE", definition->collClause->location,
             "A column has its query's collation: write COLLATE there.");
    if (definition->compression != nullptr) refuse("COMPRESSION", location);
    if (pg::hasStorageClause(definition)) refuse("STORAGE", location);
    if (definition->fdwoptions != NIL) refuse("OPTIONS", location);
    const std::string name = definition->colname;
    if (std::ranges::count(schema_.columns, name, &ColumnType::name) > 0)
      fail(location, {ERRCODE_DUPLICATE_COLUMN, "column \"" + name + "\" specified more than once"});
    schema_.columns.push_back(typedColumn(name, definition->typeName));
    for (const auto* constraint : pg::each<Constraint>(definition->constraints))
      constraints_.push_back({constraint, static_cast<int>(schema_.columns.size())});
  }

  ColumnType typedColumn(const std::string& name, const TypeName* type) const {
    const std::string first_word = strVal(linitial(type->names));
    if (list_length(type->names) == 1 && std::ranges::count(kSerialTypes, first_word) > 0)
      refuse("type " + first_word, type->location, "Declare an integer type.");
    if (type->setof) refuse("SETOF", type->location);
    ColumnType column{.name = name};
    pg::pointingInto(
        text_, [&] { pg::call(typenameTypeIdAndMod, state_, type, &column.type, &column.modifier); },
        kPrefix.size());
    if (pg::call(get_typtype, column.type) == TYPTYPE_PSEUDO) {
      fail(type->location, {ERRCODE_INVALID_TABLE_DEFINITION,
                            "column \"" + name + "\" has pseudo-type " + catalog::typeName(column)});
    }
    return column;
  }

  [[nodiscard]] std::vector<int> columnsOf(const Placed& placed) const {
    if (placed.column != 0) return {placed.column};
    std::vector<int> numbers;
    for (auto* name : pg::each<String>(placed.constraint->keys))
      at(placed, [&] { numbers.push_back(catalog::columnNumber(schema_.columns, name->sval)); });
    return numbers;
  }

  void at(const Placed& placed, FunctionRef<void()> check) const {
    try {
      check();
    } catch (const pg::Error& error) {
      if (error.transient()) throw;
      fail(placed.constraint->location, error.report());
    }
  }

  void addNullability(const Placed& placed) {
    const Constraint* constraint = placed.constraint;
    if (const char* word = refusedWord(constraint)) refuse(word, constraint->location);
    const ConstrType kind = constraint->contype;
    if (kind != CONSTR_NULL && kind != CONSTR_NOTNULL && kind != CONSTR_PRIMARY) return;
    for (const int number : columnsOf(placed)) {
      (kind == CONSTR_NULL ? nullable_ : schema_.not_null).push_back(number);
      if (!catalog::includes(nullable_, number) || !catalog::includes(schema_.not_null, number)) continue;
      fail(constraint->location,
           {ERRCODE_SYNTAX_ERROR,
            "conflicting NULL/NOT NULL declarations for column \"" + schema_.columns[number - 1].name + '"',
            "", "A column that is NOT NULL or in the PRIMARY KEY cannot be declared NULL."});
    }
  }

  void checkKeyColumn(const Constraint* constraint, int number) const {
    const ColumnType& column = schema_.columns[number - 1];
    at({constraint, 0}, [&] { catalog::requireKeyType(column); });
    if (constraint->nulls_not_distinct || catalog::includes(schema_.not_null, number)) return;
    fail(constraint->location,
         {ERRCODE_INVALID_TABLE_DEFINITION,
          "UNIQUE over nullable column \"" + column.name + "\" needs NULLS NOT DISTINCT",
          "Plain UNIQUE lets rows with a null repeat, so it is no key.",
          "Write UNIQUE NULLS NOT DISTINCT, or declare the column NOT NULL."});
  }

  void addKey(const Placed& placed) {
    const Constraint* constraint = placed.constraint;
    if (constraint->contype != CONSTR_PRIMARY && constraint->contype != CONSTR_UNIQUE) return;
    const catalog::DeclaredKey key{columnsOf(placed), constraint->contype == CONSTR_PRIMARY,
                                   constraint->conname != nullptr ? constraint->conname : ""};
    for (const int number : key.columns) checkKeyColumn(constraint, number);
    // As in CREATE TABLE, a key that is stated twice counts once.
    const auto same = std::ranges::find_if(schema_.keys, [&](const catalog::DeclaredKey& other) {
      return std::ranges::is_permutation(other.columns, key.columns) && !(other.primary && key.primary);
    });
    if (same == schema_.keys.end()) {
      schema_.keys.push_back(key);
    } else {
      same->primary = same->primary || key.primary;
      if (same->name.empty()) same->name = key.name;
    }
    at(placed, [&] {
      catalog::checkKeys({.declared = true, .keys = schema_.keys, .not_null = schema_.not_null},
                         schema_.columns);
    });
  }

  const std::string& text_;
  ParseState* state_ = pg::call(make_parsestate, nullptr);
  Schema schema_;
  std::vector<Placed> constraints_;
  std::vector<int> nullable_;  // declared NULL
};

}  // namespace

Schema parseSchema(const std::string& text) { return SchemaReader(text).read(); }

}  // namespace kept::ddl
