#include "catalog/assignment.hpp"

#include <algorithm>
#include <utility>

#include "catalog/declaration/declaration.hpp"
#include "catalog/readers.hpp"
#include "pg/names.hpp"

namespace kept::catalog {

std::map<Oid, std::string> assignWorkers() {
  std::map<Oid, std::string> workers;
  if (pg::extensionSchema() == 0) return workers;
  for (const Oid view : keptViews()) {
    const auto declaration = readDeclaration(view);
    if (declaration && declaration->maintain.hasWorker()) workers[view] = declaration->worker;
  }
  if (std::ranges::all_of(workers, [](const auto& entry) { return entry.second.empty(); })) return workers;

  std::vector<std::pair<std::string*, std::string*>> links;
  for (auto& [view, worker] : workers) {
    for (const Oid reader : materializedReaders({view})) {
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

}  // namespace kept::catalog
