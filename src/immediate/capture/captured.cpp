#include "immediate/capture/captured.hpp"

#include "engine/recompute_cost.hpp"
#include "engine/turnover.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

// By subtransaction level, then by view. It is never destroyed, as no bag can be closed at exit.
using Pending = std::map<std::pair<int, Oid>, std::unique_ptr<Captured>>;
Pending& pending = *new Pending;
std::map<Oid, std::unique_ptr<Captured>>& aside = *new std::map<Oid, std::unique_ptr<Captured>>;

Pending takeFrom(int level) {
  Pending taken;
  while (!pending.empty() && pending.rbegin()->first.first >= level)
    taken.insert(pending.extract(std::prev(pending.end())));
  return taken;
}

}  // namespace

Captured::Captured(SessionViewPtr session_view)
    : session_view(std::move(session_view)), given_up_(!this->session_view->hasRules()) {}

RowBag& Captured::bagOf(Oid leaf) {
  return leaves_.try_emplace(leaf, session_view->formatOf(leaf)).first->second;
}

void Captured::add(Oid leaf, delta::Row row, delta::Weight weight) {
  const auto used = session_view->attributes.find(leaf);
  if (emptied_.contains(leaf)) giveUp();
  if (given_up_ || used == session_view->attributes.end()) return;
  RowBuffer picked(used->second.size());
  std::size_t column = 0;
  for (const int number : used->second) picked.set(column++, row.values[number - 1], row.nulls[number - 1]);
  bagOf(leaf).add(picked.row(), weight);
  removes_ = removes_ || weight < 0;
}

void Captured::addMoved(const engine::Source& source, const engine::Leaf& leaf, delta::Weight weight) {
  if (given_up_ || engine::isEmptyLeaf(leaf.relation)) return;
  if (source.tells_leaves) return giveUp();
  ColumnTypes types;
  for (const Oid type : source.types) types.push_back({type});
  RowBag& bag = moved_.try_emplace(source.relation, std::make_shared<const RowFormat>(types)).first->second;
  engine::readLeaf(leaf, source.attributes, weight, bag);
  removes_ = removes_ || weight < 0;
}

void Captured::removeAll(Oid leaf) {
  if (given_up_ || !emptied_.insert(leaf).second) return giveUp();
  const engine::Program& program = *session_view->program;
  const double rows = engine::estimatedRows({emptied_.begin(), emptied_.end()});
  if (engine::outweighsSources(program, rows, rows)) return giveUp();
  for (const engine::Source& source : program.sources()) {
    const auto found = std::ranges::find(source.leaves, leaf, &engine::Leaf::relation);
    if (found != source.leaves.end()) addMoved(source, *found, -1);
  }
}

void Captured::takeMoved(Captured& other) {
  if (other.given_up_) return giveUp();
  moved_.merge(other.moved_);
  for (auto& [source, bag] : other.moved_) bag.forEach(moved_.at(source));
  removes_ = removes_ || other.removes_;
}

void Captured::takeOver(Captured& later) {
  const auto touched_later = [&](Oid leaf) {
    return later.leaves_.contains(leaf) || later.emptied_.contains(leaf);
  };
  if (given_up_ || !later.serves(*session_view) || std::ranges::any_of(emptied_, touched_later))
    return giveUp();
  for (auto& [leaf, bag] : later.leaves_) bag.forEach(bagOf(leaf));
  emptied_.merge(later.emptied_);
  takeMoved(later);
}

bool Captured::serves(const SessionView& present) const {
  return !given_up_ && present.hasRules() &&
         present.program->signature().hash == session_view->program->signature().hash;
}

bool Captured::changed(const engine::Source& source) {
  return (source.with_children && moved_.contains(source.relation)) ||
         std::ranges::any_of(source.leaves,
                             [&](const engine::Leaf& leaf) { return leaves_.contains(leaf.relation); });
}

void Captured::read(const engine::Source& source, const std::vector<int>& attributes, delta::Sink sink) {
  RowBuffer picked(attributes.size());
  const auto emit = [&](RowBag& bag, const std::vector<int>& stored, const std::vector<int>& wanted) {
    std::vector<std::size_t> positions;
    for (const int number : wanted) positions.push_back(algebra::positionOf(stored, number));
    bag.forEach([&](delta::Row row, delta::Weight weight) {
      picked.pick(row, positions);
      sink(picked.row(), weight);
    });
  };
  for (const engine::Leaf& leaf : source.leaves) {
    if (const auto bag = leaves_.find(leaf.relation); bag != leaves_.end())
      emit(bag->second, session_view->attributes.at(leaf.relation), leaf.numbersOf(attributes));
  }
  if (const auto bag = moved_.find(source.relation); source.with_children && bag != moved_.end())
    emit(bag->second, source.attributes, attributes);
}

std::size_t Captured::rows() {
  std::size_t count = 0;
  for (auto& [leaf, bag] : leaves_) count += bag.size();
  for (auto& [source, bag] : moved_) count += bag.size();
  return count;
}

Captured* capturedFor(Oid view) {
  aside.erase(view);
  const std::pair key(GetCurrentTransactionNestLevel(), view);
  if (const auto known = pending.find(key); known != pending.end()) return known->second.get();
  SessionViewPtr session_view = enter(view);
  if (!session_view) return nullptr;
  auto captured = std::make_unique<Captured>(std::move(session_view));
  return pending.try_emplace(key, std::move(captured)).first->second.get();
}

void setAside(std::unique_ptr<Captured> captured) {
  const Oid view = captured->session_view->view;
  aside[view] = std::move(captured);
}

std::unique_ptr<Captured> takeSetAside(Oid view) {
  auto found = aside.extract(view);
  return found ? std::move(found.mapped()) : nullptr;
}

SetAsideScope::~SetAsideScope() { aside.clear(); }

bool anyCaptured() noexcept { return !pending.empty(); }

std::unique_ptr<Captured> takeCaptured() {
  if (pending.empty() || pending.begin()->first.first < GetCurrentTransactionNestLevel()) return nullptr;
  const auto lowest = std::ranges::min_element(
      pending, {}, [](const auto& entry) { return entry.second->session_view->height; });
  return std::move(pending.extract(lowest).mapped());
}

// If this fails halfway, the subtransaction rolls back, and its parent is left with rows that never were.
void passCapturedToParent() {
  const int level = GetCurrentTransactionNestLevel();
  try {
    for (auto& [key, captured] : takeFrom(level)) {
      const auto [parents, moved] = pending.try_emplace({level - 1, key.second}, std::move(captured));
      if (!moved) parents->second->takeOver(*captured);  // NOLINT(bugprone-use-after-move)
    }
  } catch (...) {
    for (const auto& [key, captured] : pending) captured->giveUp();
    throw;
  }
}

void dropCaptured(int from_level) noexcept { takeFrom(from_level); }

}  // namespace kept::immediate
