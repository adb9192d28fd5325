// A group's candidates are cut back whenever they have doubled, which widens its gap. When memory is short
// the reserves are halved, a few times, and then no more rows are cut: to store more of them is always safe.
// So the groups after the first few are stored whole too.
#include "store/ordered/reserve.hpp"

#include <algorithm>

#include "pg/process/memory_budget.hpp"

namespace kept::store {
namespace {

constexpr std::size_t kMostShrinkage = 16;

}  // namespace

Reserve::Reserve(RowOrder& order, std::size_t spare, Sink chosen)
    : order_(order),
      chosen_(chosen),
      spare_(spare),
      least_spare_(spare / kMostShrinkage),
      ranks_quickly_(order.layout.ranked_keys > 0 && order.layout.order[0].rank <= StateLayout::Rank::Prefix),
      left_(order.layout.format->width()),
      right_(order.layout.format->width()) {}

std::size_t Reserve::withSpare(std::int64_t rows) const {
  return rows > 0 ? std::min<std::size_t>(rows, SIZE_MAX / 8) + spare_ : 0;
}

std::size_t Reserve::wantedRows() const {
  return withSpare(order_.layout.ends.first_rows) + withSpare(order_.layout.ends.last_rows);
}

// Null for one that is stored whole.
Reserve::Group* Reserve::groupOf(Row row) {
  const std::int64_t hash = order_.groupHashOf(row);
  Group* known = groups_.find(hash, [&](const Group& group) {
    return order_.layout.keys.isUnique(hash) || order_.sameGroup(group.first->row, row);
  });
  if (known != nullptr || !choosing_ || groups_.size() == kMostGroups) return known;
  return &groups_.add({hash, order_.holdKeys(row), 2 * wantedRows()});
}

bool Reserve::isInGap(const Group& group, Row row) {
  if (ranks_quickly_) {
    const std::uint64_t rank = order_.rankOf(row, 0);
    if (rank > group.gap_ranks.first && rank < group.gap_ranks.second) return true;
  }
  return group.gap.holds(row, order_);
}

void Reserve::add(Row row, Weight weight) {
  Group* group = groupOf(row);
  if (group != nullptr && isInGap(*group, row)) return;
  if (group == nullptr || !choosing_) return chosen_(row, weight);

  order_.layout.format->encode(row, image_);
  bytes_ -= group->bytes();
  group->candidates.push_back({order_.rankOf(row, 0), group->images.size(), image_.size(), weight});
  group->images.insert(group->images.end(), image_.begin(), image_.end());
  if (group->candidates.size() >= group->cut_at) cut(*group);
  bytes_ += group->bytes();
  while (choosing_ && bytes_ > groupsBudget()) spare_ > least_spare_ ? shrink() : release();
}

void Reserve::shrink() {
  spare_ /= 2;
  bytes_ = 0;
  for (Group& group : groups_) {
    cut(group);
    group.candidates.shrink_to_fit();
    group.images.shrink_to_fit();
    bytes_ += group.bytes();
  }
}

Row Reserve::rowOf(const Group& group, const Candidate& candidate, RowBuffer& into) const {
  order_.layout.format->decode(group.images.data() + candidate.offset, into);
  return into.row();
}

bool Reserve::precedes(const Group& group, const Candidate& left, const Candidate& right) {
  if (left.rank != right.rank) return left.rank < right.rank;
  return order_.compare(rowOf(group, left, left_), rowOf(group, right, right_)).first < 0;
}

void Reserve::cut(Group& group) {
  std::vector<Candidate> sorted = group.candidates;
  const auto less = [&](const Candidate& left, const Candidate& right) {
    return precedes(group, left, right);
  };
  if (order_.layout.ends.dense) {
    std::ranges::sort(sorted, less);
    const auto ties = [&](const Candidate& left, const Candidate& right) { return !less(left, right); };
    sorted.erase(std::unique(sorted.begin(), sorted.end(), ties), sorted.end());
  }
  group.cut_at = 2 * std::max(group.candidates.size(), wantedRows());
  if (sorted.size() <= wantedRows()) return;

  const std::size_t first_rows = withSpare(order_.layout.ends.first_rows);
  const std::size_t last_rows = withSpare(order_.layout.ends.last_rows);
  const auto at = [&](std::size_t place) {
    const auto nth = sorted.begin() + static_cast<std::ptrdiff_t>(place);
    std::nth_element(sorted.begin(), nth, sorted.end(), less);
    return *nth;
  };
  const auto low = first_rows > 0 ? std::optional(at(first_rows - 1)) : std::nullopt;
  const auto high = last_rows > 0 ? std::optional(at(sorted.size() - last_rows)) : std::nullopt;
  const auto is_in_gap = [&](const Candidate& each) {
    return (!low || less(*low, each)) && (!high || less(each, *high));
  };
  if (std::erase_if(group.candidates, is_in_gap) > 0) {
    if (low) group.gap.after = order_.holdKeys(rowOf(group, *low, left_));
    if (high) group.gap.before = order_.holdKeys(rowOf(group, *high, left_));
    group.gap_ranks = {low ? low->rank : 0, high ? high->rank : UINT64_MAX};
  }
  std::size_t end = 0;
  for (Candidate& each : group.candidates) {
    std::memmove(group.images.data() + end, group.images.data() + each.offset, each.length);
    each.offset = std::exchange(end, end + each.length);
  }
  group.images.resize(end);
  group.cut_at = 2 * group.candidates.size();
}

void Reserve::release() {
  for (Group& group : groups_) {
    if (group.gap.exists()) cut(group);
    for (const Candidate& each : group.candidates) chosen_(rowOf(group, each, left_), each.weight);
    group = {group.hash, group.first, 0, group.gap, group.gap_ranks};
  }
  choosing_ = false;
}

std::vector<Gap> Reserve::finish() {
  release();
  std::vector<Gap> gaps;
  for (const Group& group : groups_) {
    if (group.gap.exists()) gaps.push_back(group.gap);
  }
  return gaps;
}

}  // namespace kept::store
