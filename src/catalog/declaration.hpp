// What the user declared for a kept view. It is stored in the view's security label.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pg/handles.hpp"

namespace kept::catalog {

enum class Maintain { Async, Immediate, Manual };
enum class OldRows { Automatic, Wal, Map };

struct DeclaredKey {
  std::vector<int> columns{};  // attribute numbers of the view
  bool primary = false;
  std::string name{};  // empty if the user gave none
};

struct Declaration {
  Maintain maintain = Maintain::Async;
  bool declared = false;  // whether the schema was stated
  std::vector<DeclaredKey> keys{};
  bool enforce_keys = false;
  bool require_incremental = false;
  bool security_invoker = false;
  std::int64_t max_lag = 0;  // microseconds
  std::string worker{};      // empty for the database's default worker
  OldRows old_rows = OldRows::Automatic;
  std::string notify{};
  pg::Settings settings{};  // pinned at creation
};

// Nothing for a relation that is not a kept view.
std::optional<Declaration> readDeclaration(Oid view);

// Every kept view of this database.
std::vector<Oid> keptViews();

}  // namespace kept::catalog
