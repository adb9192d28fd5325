#include "maintain/worker/assignment.hpp"

#include <algorithm>
#include <utility>

#include "catalog/declaration.hpp"
#include "catalog/readers.hpp"
#include "pg/names.hpp"

namespace kept::maintain {

std::map<Oid, std::string> assignWorkers() {
  std::map<Oid, std::string> workers;
  if (pg::extensionSchema() == 0) return workers;
  for (const Oid view : catalog::keptViews()) {
    const auto declaration = catalog::readDeclaration(view);
    if (declaration && declaration->maintain == catalog::Maintain::Async) workers[view] = declaration->worker;
  }
  if (std::ranges::all_of(workers, [](const auto& entry) { return entry.second.empty(); })) return workers;

  std::vector<std::pair<std::string*, std::string*>> links;
  for (auto& [view, worker] : workers) {
    for (const Oid reader : catalog::materializedReaders({view})) {
      if (workers.contains(reader)) links.emplace_back(&worker, &workers[reader]);
    }
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto& [first, second] : links) {
      if (*first == *second) continue;
      const std::string chosen =
          first->empty() || second->empty() ? *first + *second : std::min(*first, *second);
      *first = *second = chosen;
      changed = true;
    }
  }
  return workers;
}

}  // namespace kept::maintain
