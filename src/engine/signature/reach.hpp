// What a view's query may use, judged from the catalog alone, and so with no lock on the view or its sources.
#pragma once

#include <set>
#include <string>

#include "pg/fwd.hpp"

namespace kept::engine {

struct Reach {
  std::set<std::string> names{};  // of functions, and all in their bodies, where they may not exist yet
  std::set<Oid> functions{};      // those that are not built in
  bool user_types = false;
};

Reach reachOf(Oid view);

}  // namespace kept::engine
