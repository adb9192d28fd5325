#include "engine/storage.hpp"

#include "engine/probes.hpp"
#include "engine/program.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

void Storage::addState(const algebra::Plan& node) { layouts_.emplace_back(node, program_.expressions()); }

bool Storage::bind() {
  states_ = store::statesOf(program_.view, first_state_);
  hash_indexes_.clear();
  for (const Oid state : states_) hash_indexes_.push_back(store::hashIndexOf(state));
  return states_.size() == layouts_.size() && std::ranges::count(hash_indexes_, InvalidOid) == 0;
}

void Storage::recreate() {
  program_.plans.clear();
  store::dropStates(program_.view, first_state_);
  for (std::size_t number = 0; number < layouts_.size(); ++number)
    store::createState(program_.view, first_state_ + static_cast<int>(number),
                       layouts_[number].format->types());
  bind();
  if (program_.circuit() == nullptr) return;
  for (const Probe& probe : probesOf(*program_.circuit())) {
    if (!probe.target->as<algebra::Scan>())
      store::addProbeIndex(states_[program_.circuit()->stateNumber(*probe.target)], probe.positions);
  }
}

void Storage::makeSpare() {
  first_state_ = store::kSpareStates;
  recreate();
}

std::unique_ptr<store::OperatorState> Storage::openState(int number) const {
  return std::make_unique<store::OperatorState>(layouts_.at(number), states_.at(number),
                                                hash_indexes_.at(number));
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
