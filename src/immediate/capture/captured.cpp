#include "immediate/capture/captured.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

// By subtransaction level, then by view. It is never destroyed, as no bag can be closed at exit.
using Pending = std::map<std::pair<int, Oid>, std::unique_ptr<Captured>>;
Pending& pending = *new Pending;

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
  if (given_up_ || used == session_view->attributes.end()) return;
  RowBuffer picked(used->second.size());
  std::size_t column = 0;
  for (const int number : used->second) picked.set(column++, row.values[number - 1], row.nulls[number - 1]);
  bagOf(leaf).add(picked.row(), weight);
  removes_ = removes_ || weight < 0;
}

void Captured::takeOver(Captured& later) {
  if (given_up_ || !later.serves(*session_view)) return giveUp();
  for (auto& [leaf, bag] : later.leaves_) bag.forEach(bagOf(leaf));
  removes_ = removes_ || later.removes_;
}

bool Captured::serves(const SessionView& present) const {
  return !given_up_ && present.hasRules() &&
         present.program->signature().hash == session_view->program->signature().hash;
}

bool Captured::changed(const engine::Source& source) {
  return std::ranges::any_of(source.leaves,
                             [&](const engine::Leaf& leaf) { return leaves_.contains(leaf.relation); });
}

void Captured::read(const engine::Source& source, const std::vector<int>& attributes, delta::Sink sink) {
  RowBuffer picked(attributes.size());
  for (const engine::Leaf& leaf : source.leaves) {
    const auto bag = leaves_.find(leaf.relation);
    if (bag == leaves_.end()) continue;
    std::vector<std::size_t> positions;
    for (const int number : leaf.numbersOf(attributes))
      positions.push_back(algebra::positionOf(session_view->attributes.at(leaf.relation), number));
    bag->second.forEach([&](delta::Row row, delta::Weight weight) {
      picked.pick(row, positions);
      sink(picked.row(), weight);
    });
  }
}

std::size_t Captured::rows() {
  std::size_t count = 0;
  for (auto& [leaf, bag] : leaves_) count += bag.size();
  return count;
}

Captured* capturedFor(Oid view) {
  const std::pair key(GetCurrentTransactionNestLevel(), view);
  if (const auto known = pending.find(key); known != pending.end()) return known->second.get();
  SessionViewPtr session_view = enter(view);
  if (!session_view) return nullptr;
  auto captured = std::make_unique<Captured>(std::move(session_view));
  return pending.try_emplace(key, std::move(captured)).first->second.get();
}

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
