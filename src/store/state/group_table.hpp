// Groups in memory, found by their hashes. Each stays where it is, and they are listed in the order in which
// they came.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

namespace kept::store {

template <class Group>
class GroupTable {
 public:
  // Null if `is_wanted` accepts no group with that hash.
  template <class Test>
  Group* find(std::int64_t hash, Test is_wanted) {
    return slotOf(hash, is_wanted);
  }

  Group& add(Group group) {
    if (2 * groups_.size() >= slots_.size()) {
      slots_.assign(2 * slots_.size(), nullptr);
      for (Group& each : groups_) enter(each);
    }
    enter(groups_.emplace_back(std::move(group)));
    return groups_.back();
  }

  void clear() {
    slots_.assign(kFewestSlots, nullptr);
    groups_.clear();
  }

  [[nodiscard]] std::size_t size() const { return groups_.size(); }
  auto begin() { return groups_.begin(); }
  auto end() { return groups_.end(); }

 private:
  static constexpr std::size_t kFewestSlots = 16;

  template <class Test>
  Group*& slotOf(std::int64_t hash, Test is_wanted) {
    const auto bits = static_cast<std::uint64_t>(hash);
    for (std::size_t i = bits ^ bits >> 32U;; ++i) {
      Group*& slot = slots_[i & (slots_.size() - 1)];
      if (slot == nullptr || (slot->hash == hash && is_wanted(*slot))) return slot;
    }
  }

  void enter(Group& group) {
    slotOf(group.hash, [](const Group& /*other*/) { return false; }) = &group;
  }

  std::deque<Group> groups_;
  std::vector<Group*> slots_ = std::vector<Group*>(kFewestSlots);
};

}  // namespace kept::store
