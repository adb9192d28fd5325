// How much of a view's history a client has seen.
//
// No counter could say that: an immediate view's writers commit in another order than they write, so an entry
// can appear before ones that were already read. Instead each entry notes a snapshot of its writer's. Whoever
// sees the entry also sees the transactions of that snapshot, and the writer's earlier entries. So a cursor
// lists only the entries that no other one implies, which are as many as there were concurrent writers.
//
// It holds only where those very entries exist. That tells it from one that was rolled back, lost in a
// failover, or made in a copy of the database, whose transactions have the same numbers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "row/version.hpp"

namespace kept::history {

// Names an entry. The position orders those of one transaction.
struct Stamp {
  FullXid xid = 0;
  Lsn position = 0;
  Timestamp written = 0;
};

struct Point {
  Stamp stamp{};
  Version snapshot{};

  [[nodiscard]] bool implies(const Stamp& other) const {
    return other.xid == stamp.xid ? other.position <= stamp.position : snapshot.sees(other.xid);
  }
};

class Cursor {
 public:
  void add(const Point& point);
  [[nodiscard]] bool sees(const Stamp& stamp) const;
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }

  [[nodiscard]] std::string text(Oid view) const;

 private:
  std::vector<Point> points_;
};

// Nothing unless the text is that of a cursor of this view, in this database.
std::optional<std::vector<Stamp>> stampsIn(const std::string& text, Oid view);

}  // namespace kept::history
