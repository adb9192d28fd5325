// What a query's filters say about fields, in a form that a target's statistics can refute.
#pragma once

#include <vector>

#include "stats/statistics.hpp"

struct FmgrInfo;

namespace kept::planner {

// Both parts are lists of nodes, so that a plan can hold them.
struct TargetTests {
  List* steps = nullptr;   // a tree of tests; empty if no filter concerns a field
  List* values = nullptr;  // what fields are compared with; none of them reads the view
};

// `filters` are the planner's, on the relation with this index.
TargetTests targetTestsFor(const stats::Layout& layout, List* filters, int relation);

// Applies the tests, for given values. Allocates in the current memory context.
class TargetFilter {
 public:
  using Value = std::optional<Datum>;  // none for null

  // `valueAt` answers false for a value that is not known, which then rules nothing out.
  TargetFilter(const stats::Layout& layout, const TargetTests& tests,
               FunctionRef<bool(int position, Value&)> valueAt)
      : root_(read(layout, tests.steps, valueAt)) {}

  struct Choice {
    std::int64_t read = 0;
    std::int64_t skipped = 0;
    store::PageRanges pages{};
  };
  // All pages, if the statistics do not describe the view's present file.
  [[nodiscard]] Choice choose(const stats::Statistics& targets, Oid file) const;

 private:
  struct Operand {
    Datum value;
    std::string sort_key;
  };
  struct Test {
    int kind = 0;
    const stats::ResolvedField* field = nullptr;  // none: it rules nothing out
    int strategy = 0;
    FmgrInfo* comparison = nullptr;
    std::vector<Operand> operands{};  // one must match
    std::vector<Test> parts{};
  };

  static Test read(const stats::Layout& layout, const List* step, FunctionRef<bool(int, Value&)> valueAt);
  static bool mayPass(const Test& test, const stats::TargetStatistics& target);
  static bool mayReach(const Test& test, const stats::Bound& bound, const Operand& operand, int side);

  Test root_;
};

}  // namespace kept::planner
