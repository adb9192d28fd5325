// What a view's query may use, judged from the catalog alone, and so with no lock on the view or its sources.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "pg/fwd.hpp"

namespace kept::maintain {

struct Reach {
  std::set<std::string> function_names{};  // also of functions that do not exist yet
  bool user_types = false;
};

Reach reachOf(Oid view);

// The catalog does not know what a body in text calls, so every word that could name a function counts.
std::set<std::string> namesIn(std::string_view body);
std::set<Oid> userFunctionsNamed(const std::string& name);

}  // namespace kept::maintain
