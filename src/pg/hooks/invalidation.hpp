// What a process remembers of the catalog, and when it must forget.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <unordered_map>

#include "pg/error.hpp"

namespace kept::pg {

// For the rest of the process. InvalidOid stands for every relation. `forget` must not raise.
void onInvalidation(std::function<void(Oid relation)> forget);

// Likewise for the rows of these system caches, by the hash of their keys. 0 stands for every row.
void onCatalogChange(const std::set<int>& caches,
                     const std::function<void(int cache, std::uint32_t row)>& forget);

// Moves with every invalidation message. Nothing in a transaction that has written, whose own come later.
std::optional<std::uint64_t> catalogEdition();

// The latest invalidations, in a ring, since a callback must not allocate.
class InvalidationLog {
 public:
  void add(Oid relation) noexcept { ring_[end_++ % ring_.size()] = relation; }
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] std::set<Oid> since(std::uint64_t position) const;  // InvalidOid if there were too many

 private:
  std::array<Oid, 4096> ring_{};
  std::uint64_t end_ = 0;
};

// A value for each relation, which holds until that relation's cache entry is invalidated.
template <class Value>
class RelationCache {
 public:
  Value get(Oid relation, FunctionRef<Value()> load) {
    if (const auto known = known_.find(relation); known != known_.end()) return known->second;
    if (!watching_) onInvalidation([this](Oid changed) { forget(changed); });
    watching_ = true;
    const std::uint64_t before = invalidations_;
    Value value = load();
    if (invalidations_ == before) known_.emplace(relation, value);
    return value;
  }

  void forget(Oid relation) noexcept {
    ++invalidations_;
    relation != 0 ? static_cast<void>(known_.erase(relation)) : known_.clear();
  }

 private:
  std::unordered_map<Oid, Value> known_;
  std::uint64_t invalidations_ = 0;
  bool watching_ = false;
};

// An answer that holds until anything in the catalog changes.
template <class Question, class Answer>
class Remembered {
 public:
  Answer to(const Question& question, FunctionRef<Answer()> find) {
    const std::optional<std::uint64_t> edition = catalogEdition();
    if (edition && edition == edition_ && question == question_) return answer_;
    answer_ = find();
    question_ = question;
    edition_ = edition;
    return answer_;
  }

 private:
  std::optional<std::uint64_t> edition_;
  Question question_{};
  Answer answer_{};
};

}  // namespace kept::pg
