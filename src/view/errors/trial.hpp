// Runs a view's query on some of its sources' rows, to see whether it fails on them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "delta/engine.hpp"
#include "pg/error.hpp"

namespace kept::view {

// The rows that one of the query's scans is left with.
struct Restriction {
  struct Test {
    std::string column;
    const char* comparison;
    std::string value;
    bool any = false;  // the value is an array, of which any element will do
  };

  std::size_t scan = 0;
  std::vector<Test> tests{};
  bool negated = false;
};
using Restrictions = std::vector<Restriction>;

// It must be used as the view's owner, under an active snapshot.
class Trial {
 public:
  explicit Trial(Oid view);

  // The relation of each scan.
  [[nodiscard]] const std::vector<Oid>& scans() const { return scans_; }

  [[nodiscard]] std::optional<pg::Report> errorOn(const Restrictions& restrictions) const;

  // Counts only an error that more rows could not mend, as they could mend that of 1 / sum(n).
  [[nodiscard]] std::optional<pg::Report> lastingErrorOn(const Restrictions& restrictions) const;

  // Whether these rows meet all of the query's conditions, so that every plan of the whole query computes its
  // outputs or its aggregates from them. False where that cannot be told.
  [[nodiscard]] bool reachOutputs(const Restrictions& restrictions) const;

 private:
  [[nodiscard]] Query* restrictedTo(const Restrictions& restrictions) const;

  [[nodiscard]] std::optional<pg::Report> run(const Restrictions& restrictions, bool only_lasting) const;

  Oid view_;
  const Query* expanded_;
  std::vector<Oid> scans_;
};

}  // namespace kept::view
