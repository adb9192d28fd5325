#include "engine/storage.hpp"

#include "algebra/search.hpp"
#include "engine/program.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

void Storage::addState(const algebra::Plan& node) { layouts_.emplace_back(node, program_.expressions()); }

bool Storage::bind() {
  states_ = store::statesOf(program_.view, first_state_);
  relations_.clear();
  for (const Oid state : states_) relations_.push_back(store::relationsOf(state));
  return std::ranges::equal(layouts_, relations_, [](const auto& layout, const auto& found) {
    return OidIsValid(found.byGroup()) && OidIsValid(found.by_order) == layout.isOrdered() &&
           OidIsValid(found.by_hash) == !layout.hasCounts();
  });
}

void Storage::recreate() {
  program_.plans.clear();
  store::dropStates(program_.view, first_state_);
  for (std::size_t number = 0; number < layouts_.size(); ++number)
    layouts_[number].create(program_.view, first_state_ + static_cast<int>(number));
  store::noteWithStates(program_.view, first_state_, program_.ownIndexes());
  bind();
  if (program_.circuit() == nullptr) return;
  std::set<std::pair<int, std::vector<std::size_t>>> probes;
  for (const algebra::Plan* node : algebra::nodesOf(program_.circuit()->root())) {
    if (!node->as<algebra::Indexed>()) continue;
    algebra::Exprs none;
    const algebra::Plan* leaf = algebra::leafOf(*node, none, program_.expressions());
    for (const algebra::Indexed::Path& path : node->as<algebra::Indexed>()->paths) {
      if (!path.state_columns.empty())
        probes.emplace(program_.circuit()->stateNumber(*leaf), path.state_columns);
    }
  }
  for (const auto& [number, columns] : probes) store::addProbeIndex(states_[number], columns);
}

void Storage::makeSpare() {
  first_state_ = store::kSpareStates;
  recreate();
}

const store::Locator& Storage::ensureLocator() {
  if (!locator_) locator_ = store::findLocator(program_.view, program_.declaration);
  if (!locator_) locator_ = store::createLocator(program_.view);
  return *locator_;
}

bool Storage::locatorHashesRows() {
  const auto holds_rows = [&](std::size_t column) {
    return holdsRows(program_.format()->types()[column].type);
  };
  return !program_.signature().relations.empty() && ensureLocator().hashed &&
         std::ranges::any_of(ensureLocator().columns, holds_rows);
}

void Storage::renewLocator() {
  if (!locatorHashesRows()) return;
  store::dropLocator(program_.view, ensureLocator());
  locator_.reset();
  ensureLocator();
}

}  // namespace kept::engine
