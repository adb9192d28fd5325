// What the user declared for a kept view. It is stored in the view's security label.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pg/handles.hpp"

namespace kept::catalog {

// An entry in a view's table of field ids. Its expression calls the view's n-th column $n, so that no rename
// touches it.

struct Field {
  int id = 0;
  std::string expression{};
  std::string collation{};  // as SQL names it; empty for the expression's own
  bool requested = false;   // by kept.add_field or an index, so it stays when kept.partition_by changes

  [[nodiscard]] int column() const;  // the stored column that the field is, from 1; or else 0
  bool operator==(const Field&) const = default;
};

// Empty until a view needs more than its columns, which then have the ids 1, 2, ...
struct Fields {
  std::vector<Field> list{};
  std::vector<int> partition_by{};  // ids
  int last_id = 0;

  // Gives the next ids to the columns that have none.
  void addColumns(std::size_t count);
  // The field that equals this one, which is added if there is none.
  Field& findOrAdd(const std::string& expression, const std::string& collation);
  [[nodiscard]] bool partitionsBy(int id) const;
  bool operator==(const Fields&) const = default;
};

// What any layer may ask of a view's mode. What a mode does is behind view::Mode, and only that names it.
struct Maintain {
  std::string_view name;
  bool by_rules = false;
  bool by_worker = false;

  [[nodiscard]] bool followsChanges() const { return by_rules; }  // with no statement to ask for it
  [[nodiscard]] bool hasWorker() const { return by_worker; }      // which does so after the commit
  [[nodiscard]] bool isKeptByWriters() const { return by_rules && !by_worker; }
  bool operator==(const Maintain&) const = default;
};
inline constexpr Maintain kAsync{.name = "async", .by_rules = true, .by_worker = true};
inline constexpr Maintain kImmediate{.name = "immediate", .by_rules = true};
inline constexpr Maintain kManual{.name = "manual"};

enum class OldRows { Automatic, Wal, Map };
enum class OnError { Raise, Keep };

struct DeclaredKey {
  std::vector<int> columns{};  // attribute numbers of the view
  bool primary = false;
  std::string name{};  // empty if the user gave none
};

bool hasKeyOn(const std::vector<DeclaredKey>& keys, const DeclaredKey& key);  // on its columns, in any order

struct DeclaredSink {
  std::string name{};
  std::string target{};                // schema.name, quoted for SQL; see catalog/declaration/bindings.hpp
  std::vector<std::string> columns{};  // the target's, for the view's first columns in order
  std::vector<int> key{};              // attribute numbers of the view
  bool enforced = true;
  std::string final{};  // a condition on the target's columns, if any; see sinks/final_rows.hpp

  bool operator==(const DeclaredSink&) const = default;
};

struct Declaration {
  Maintain maintain = kAsync;
  bool declared = false;  // whether the schema was stated
  std::vector<DeclaredKey> keys{};
  bool enforce_keys = false;
  bool require_incremental = false;
  bool security_invoker = false;
  OnError on_error = OnError::Raise;
  // In microseconds, and 0 where not given.
  std::int64_t max_lag = 0;
  std::int64_t tick = 0;
  std::int64_t refresh_every = 0;
  std::int64_t history = 0;
  std::string worker{};  // empty for the database's default worker
  OldRows old_rows = OldRows::Automatic;
  std::string notify{};
  pg::Settings settings{};      // pinned at creation
  std::vector<int> not_null{};  // attribute numbers, ascending: declared, or else asserted
  bool frozen = false;          // whether the declared schema came from kept.freeze
  Fields fields{};              // with kept.partition_by
  std::string replaces{};       // the target of a pending replacement, named as a sink's is
  bool add_columns = false;
  std::vector<DeclaredSink> sinks{};
  bool populated = false;  // as the view is, or was in the database that it was restored from
  // The options that were given, as catalog/declaration/options.hpp prints them. They set the fields above.
  std::map<std::string, std::string> options{};
};

inline constexpr const char* kLabelProvider = "kept";

// Whether the relation has a label, be it readable or not.
bool isKept(Oid relation);

// Nothing for a relation that is not a kept view.
std::optional<Declaration> readDeclaration(Oid view);

// Raises for a relation that is not a kept view.
Declaration requireDeclaration(Oid view);

// Writes the label and the columns' NOT NULL marks; nothing removes both. Reads no row.
void writeDeclaration(Oid view, const std::optional<Declaration>& declaration);

// Writes the declaration as `change` leaves it, if that answers true. Only then does it wait for the view.
void amendDeclaration(Oid view, FunctionRef<bool(Declaration&)> change);
void notePopulated(Oid view, bool populated);

// Every kept view of this database, or only those whose label has this text in it.
std::vector<Oid> keptViews(const char* mentioning = "");
// Our labels on the objects of one system catalog that begin with `prefix`, without it.
using Labels = std::map<Oid, std::string>;
Labels labelsIn(Oid catalog, std::string_view prefix = "");
void setLabel(Oid catalog, Oid object, const std::optional<std::string>& text);

}  // namespace kept::catalog
