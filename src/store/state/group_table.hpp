// Groups in memory, found by their hashes. Each stays where it is, and they are listed in the order in which
// they came.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

namespace kept::store {

template <class Group>
class GroupTable {
 public:
  // Null if `is_wanted` accepts no group with that hash.
  template <class Test>
  Group* find(std::int64_t hash, Test is_wanted) {
    return slotOf(hash, is_wanted).group;
  }

  Group& add(Group group) {
    if (2 * groups_.size() >= slots_.size()) {
      for (const Slot& each : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (each.group != nullptr) enter(each);
      }
    }
    enter({group.hash, &groups_.emplace_back(std::move(group))});
    return groups_.back();
  }

  void clear() {
    slots_.assign(kFewestSlots, {});
    groups_.clear();
  }

  [[nodiscard]] std::size_t size() const { return groups_.size(); }
  auto begin() { return groups_.begin(); }
  auto end() { return groups_.end(); }

 private:
  static constexpr std::size_t kFewestSlots = 16;

  struct Slot {
    std::int64_t hash = 0;  // so that a search reads no other group
    Group* group = nullptr;
  };

  template <class Test>
  Slot& slotOf(std::int64_t hash, Test is_wanted) {
    const auto bits = static_cast<std::uint64_t>(hash);
    for (std::size_t i = bits ^ bits >> 32U;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.group == nullptr || (slot.hash == hash && is_wanted(*slot.group))) return slot;
    }
  }

  void enter(const Slot& slot) {
    slotOf(slot.hash, [](const Group& /*other*/) { return false; }) = slot;
  }

  std::deque<Group> groups_;
  std::vector<Slot> slots_ = std::vector<Slot>(kFewestSlots);
};

}  // namespace kept::store
