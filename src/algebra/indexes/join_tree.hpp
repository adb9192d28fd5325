// By which of its conditions a change of one input of a join meets the others.
#pragma once

#include <map>

#include "algebra/indexes/paths.hpp"
#include "algebra/search.hpp"

namespace kept::algebra {

struct JoinTree {
  bool is_served = true;                 // no input that a condition ties to the change is read whole
  std::vector<std::size_t> only_tested;  // as in Join
};

class JoinTrees : Builder {
 public:
  // `moves` has, for a column that is a bound, the condition on the rows that its move passes.
  JoinTrees(Plans inputs, Exprs conditions, const Substitution& moves, PathFinder& finder, Scalars& scalars);

  // Adds the paths that it takes.
  JoinTree from(std::size_t root);

 private:
  // How many rows a lookup is likely to find, from the fewest.
  enum class Yield {
    One,
    Children,  // by a key of the source
    Parent,    // one row of a table within the target, which is a join
    Few,       // by an equality and a range, or by a list
    Equals,
    Range,
    Half
  };

  struct Edge {
    InputSet sources;
    std::size_t target;
    Exprs unused{};                   // the conditions that lead to other tables within the target
    std::vector<Searches> lookups{};  // one for each arm of an OR
    Yield yield = Yield::Half;
    bool is_from_key = false;  // no two rows of its source find the same row
    std::optional<bool> is_served{};
  };

  [[nodiscard]] InputSet inputsOf(Expr expr) const;
  [[nodiscard]] ColumnSet columnsIn(InputSet inputs) const;
  void addEdgesTo(std::size_t target, const Exprs& conditions);
  void addEdges(InputSet sources, std::size_t target, const Exprs& conditions);
  void addEdge(Edge edge, const Exprs& conditions);
  void estimate(Edge& edge, const Searches& searches);
  bool hasOtherTest(InputSet sources, std::size_t target);
  Edge* bestEdge(const std::vector<std::size_t>& order, InputSet reached, InputSet shared);
  [[nodiscard]] bool isTied(std::size_t input, InputSet reached) const;

  Plans inputs_;
  Exprs conditions_;
  PathFinder& finder_;
  std::map<ColumnId, InputSet> input_of_;
  std::vector<InputSet> reads_;  // of each condition
  std::vector<Edge> edges_;
};

}  // namespace kept::algebra
