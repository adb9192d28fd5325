// A limit, a minimum or a maximum reads only an end of each group. Of a large group, just a reserve of rows
// at that end is stored.
#pragma once

#include "store/ordered/row_order.hpp"
#include "store/state/group_table.hpp"

namespace kept::store {

// The rows of a group that are not stored: those that sort after the one and before the other. An end of
// the group that is never read has no bound, and a group that is stored whole has neither.
struct Gap {
  delta::HeldEntry after{};
  delta::HeldEntry before{};

  [[nodiscard]] bool exists() const { return after || before; }
  [[nodiscard]] Row anyBound() const { return (after ? after : before)->row; }
  [[nodiscard]] bool isOf(Row row, RowOrder& order) const {
    return exists() && order.sameGroup(anyBound(), row);
  }
  // For a row of its group.
  [[nodiscard]] bool holds(Row row, RowOrder& order) const {
    return exists() && (!after || order.compare(row, after->row).first > 0) &&
           (!before || order.compare(row, before->row).first < 0);
  }
};

// Chooses the rows to be stored: at each end, those that are read, `spare` more, and their ties.
class Reserve {
 public:
  Reserve(RowOrder& order, std::size_t spare, Sink chosen);

  void add(Row row, Weight weight);
  std::vector<Gap> finish();

 private:
  static constexpr std::size_t kMostGroups = 256;

  struct Candidate {
    std::uint64_t rank;
    std::size_t offset;  // of its image
    std::size_t length;
    Weight weight;
  };
  struct Group {
    std::int64_t hash;
    delta::HeldEntry first;
    std::size_t cut_at;
    Gap gap{};
    std::pair<std::uint64_t, std::uint64_t> gap_ranks{};  // all rows between them are in it
    std::vector<Candidate> candidates{};
    std::vector<char> images{};

    [[nodiscard]] std::size_t bytes() const {
      return candidates.capacity() * sizeof(Candidate) + images.capacity();
    }
  };

  [[nodiscard]] std::size_t withSpare(std::int64_t rows) const;
  [[nodiscard]] std::size_t wantedRows() const;  // of a group
  Group* groupOf(Row row);
  bool isInGap(const Group& group, Row row);
  Row rowOf(const Group& group, const Candidate& candidate, RowBuffer& into) const;
  bool precedes(const Group& group, const Candidate& left, const Candidate& right);
  void cut(Group& group);
  void shrink();
  void release();

  RowOrder& order_;
  Sink chosen_;
  std::size_t spare_;
  std::size_t least_spare_;
  GroupTable<Group> groups_;
  std::size_t bytes_ = 0;
  bool choosing_ = true;  // else the gaps stay as they are
  bool ranks_quickly_;
  std::string image_;
  RowBuffer left_;
  RowBuffer right_;
};

}  // namespace kept::store
