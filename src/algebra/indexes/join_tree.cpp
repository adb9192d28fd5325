// Where a join's conditions form a cycle, as in `customer → order → seller` with `seller.country =
// customer.country`, a change could meet an input in several ways, and the wrong one reads a large part of
// it. So the tree grows from the changed input, always by the lookup that is likely to find the fewest rows.
// The choice rests on keys and not on statistics, since every process must make the same one.
#include "algebra/indexes/join_tree.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace kept::algebra {
namespace {

// Those of the equalities, or else of all.
Exprs operandsOf(const Searches& searches) {
  Exprs operands = equatedIn(searches);
  if (operands.empty()) std::ranges::transform(searches, std::back_inserter(operands), &Search::operand);
  return operands;
}

}  // namespace

JoinTrees::JoinTrees(Plans inputs, Exprs conditions, const Substitution& moves, PathFinder& finder,
                     Scalars& scalars)
    : Builder(scalars), inputs_(std::move(inputs)), conditions_(std::move(conditions)), finder_(finder) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    for (const ColumnId column : inputs_[i]->columns) input_of_[column] = bitOf(i);
  }
  for (const Expr condition : conditions_) reads_.push_back(inputsOf(condition));
  for (std::size_t target = 0; target < inputs_.size(); ++target) {
    Exprs tests;
    for (std::size_t i = 0; i < conditions_.size(); ++i) {
      if ((reads_[i] & bitOf(target)) != 0) tests.push_back(conditions_[i]);
    }
    for (const auto& [bound, passed] : moves) {
      if (input_of_.at(bound) != bitOf(target)) tests.push_back(passed);
    }
    addEdgesTo(target, tests);
  }
}

InputSet JoinTrees::inputsOf(Expr expr) const {
  InputSet inputs = 0;
  for (const ColumnId column : scalars.referencesIn(expr)) {
    if (const auto found = input_of_.find(column); found != input_of_.end()) inputs |= found->second;
  }
  return inputs;
}

ColumnSet JoinTrees::columnsIn(InputSet inputs) const {
  ColumnSet columns;
  for (; inputs != 0; inputs &= inputs - 1) columns.merge(setOf(inputs_[std::countr_zero(inputs)]->columns));
  return columns;
}

// From the other inputs of each condition, and from all of those together.
void JoinTrees::addEdgesTo(std::size_t target, const Exprs& conditions) {
  std::set<InputSet> sources;
  InputSet all = 0;
  for (const Expr condition : conditions) all |= *sources.insert(inputsOf(condition) & ~bitOf(target)).first;
  if (std::popcount(all) > 1) {
    for (const Search& search : searchesOn(conditions, *inputs_[target], columnsIn(all), scalars))
      sources.insert(inputsOf(search.other));
  }
  sources.insert(all);
  sources.erase(0);
  for (const InputSet each : sources) addEdges(each, target, conditions);
}

// A target that is a join itself can be entered at each of its tables.
void JoinTrees::addEdges(InputSet sources, std::size_t target, const Exprs& conditions) {
  if (Exprs none; conditions.size() == 1 || leafOf(*inputs_[target], none, scalars) != nullptr)
    return addEdge({sources, target}, conditions);
  const ColumnSet known = columnsIn(sources);
  std::vector<const Plan*> origins;
  for (const Expr condition : conditions) {
    Exprs operands = operandsOf(searchesOn({condition}, *inputs_[target], known, scalars));
    origins.push_back(operands.empty() ? nullptr : originOf(inputs_[target], operands, scalars).get());
  }
  std::set<const Plan*> done{nullptr};
  for (const Plan* origin : origins) {
    if (!done.insert(origin).second) continue;
    Edge edge{sources, target};
    Exprs used;
    for (std::size_t i = 0; i < conditions.size(); ++i)
      (origins[i] == origin || origins[i] == nullptr ? used : edge.unused).push_back(conditions[i]);
    addEdge(std::move(edge), used);
  }
  if (done.size() == 1) addEdge({sources, target}, conditions);
}

void JoinTrees::addEdge(Edge edge, const Exprs& conditions) {
  const Plan& rows = *inputs_[edge.target];
  const ColumnSet known = columnsIn(edge.sources);
  Searches searches = searchesOn(conditions, rows, known, scalars);
  std::erase_if(searches, [&](const Search& search) { return inputsOf(search.other) == 0; });
  const Arms arms = armsOn(conditions, rows, known, scalars);
  if (inputs_.size() > 2 || !edge.unused.empty() || !arms.empty()) estimate(edge, searches);
  if (!arms.empty() && edge.yield >= Yield::Equals) {
    for (const Arm& arm : arms) edge.lookups.push_back(arm.searches);
    edge.yield = std::min(edge.yield, Yield::Equals);
  } else {
    if (!isNarrow(searches) && hasOtherTest(edge.sources, edge.target))
      std::erase_if(searches, [](const Search& search) { return search.kind != Search::Kind::Other; });
    if (searches.empty()) return;
    edge.lookups = {searches};
  }
  edges_.push_back(std::move(edge));
}

void JoinTrees::estimate(Edge& edge, const Searches& searches) {
  Exprs compared;
  for (const Search& search : searches) {
    if (search.kind == Search::Kind::Equal) compared.push_back(search.value);
  }
  if (hasRange(searches))
    edge.yield =
        compared.empty() && std::ranges::none_of(searches, &Search::hasList) ? Yield::Range : Yield::Few;
  if (compared.empty()) return;
  Exprs operands = operandsOf(searches);
  const bool finds_one = finder_.isKey(inputs_[edge.target], operands);
  const PlanPtr origin = originOf(inputs_[edge.target], operands, scalars);
  edge.is_from_key =
      std::has_single_bit(edge.sources) && finder_.isKey(inputs_[std::countr_zero(edge.sources)], compared);
  edge.yield = finds_one          ? Yield::One
               : edge.is_from_key ? Yield::Children
               : origin != inputs_[edge.target] && finder_.isKey(origin, operands)
                   ? Yield::Parent
                   : std::min(edge.yield, Yield::Equals);
}

// A bound on one side finds about half of the rows. That is in proportion to a change only if most of those
// match, which they need not under any other test than a further bound or `<>`.
bool JoinTrees::hasOtherTest(InputSet sources, std::size_t target) {
  const auto is_few = [&](const PlanPtr& input) { return finder_.traits.at(input.get()).bounded; };
  if (std::has_single_bit(sources) && is_few(inputs_[std::countr_zero(sources)])) return false;
  const auto is_bound = [](const Search& search) { return search.kind != Search::Kind::Other; };
  for (std::size_t i = 0; i < conditions_.size(); ++i) {
    const bool links = (reads_[i] & bitOf(target)) != 0 && (reads_[i] & sources) != 0 &&
                       (reads_[i] & ~(sources | bitOf(target))) == 0;
    if (links && !scalars.deniedEquality(conditions_[i]) &&
        std::ranges::none_of(scalars.searchesOf(conditions_[i], columnsIn(bitOf(target))), is_bound))
      return true;
  }
  return false;
}

// An input is shared if many of the rows so far have the same one of its rows, as they do of a country. The
// children of such a row would multiply them, so those count as any equals.
JoinTrees::Edge* JoinTrees::bestEdge(const std::vector<std::size_t>& order, InputSet reached,
                                     InputSet shared) {
  const auto cost = [&](const Edge& edge) {
    const bool is_shared = (edge.sources & shared) != 0;
    const auto latest = std::find_if(order.rbegin(), order.rend(),
                                     [&](std::size_t input) { return (edge.sources & bitOf(input)) != 0; });
    return std::tuple(edge.yield == Yield::Children && is_shared ? Yield::Equals : edge.yield, is_shared,
                      std::popcount(edge.sources), latest - order.rbegin());
  };
  Edge* best = nullptr;
  for (Edge& edge : edges_) {
    if ((edge.sources & ~reached) != 0 || (reached & bitOf(edge.target)) != 0 || edge.is_served == false)
      continue;
    if (best == nullptr || cost(edge) < cost(*best)) best = &edge;
  }
  return best;
}

bool JoinTrees::isTied(std::size_t input, InputSet reached) const {
  const auto ties = [&](InputSet read) { return (read & bitOf(input)) != 0 && (read & reached) != 0; };
  return (reached & bitOf(input)) == 0 && std::ranges::any_of(reads_, ties);
}

JoinTree JoinTrees::from(std::size_t root) {
  std::vector<std::size_t> order;
  InputSet reached = 0;
  InputSet shared = 0;
  std::vector<bool> followed(conditions_.size());
  const auto reach = [&](std::size_t input, InputSet sources, bool is_shared, const Exprs& unused = {}) {
    for (std::size_t i = 0; i < reads_.size(); ++i) {
      if ((reads_[i] & bitOf(input)) != 0 && (reads_[i] & ~(sources | bitOf(input))) == 0)
        followed[i] = !contains(unused, conditions_[i]);
    }
    order.push_back(input);
    reached |= bitOf(input);
    if (is_shared || (sources & shared) != 0) shared |= bitOf(input);
  };
  reach(root, 0, false);
  for (bool grows = true; grows;) {
    grows = false;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!finder_.traits.at(inputs_[i].get()).bounded || !isTied(i, reached)) continue;
      reach(i, reached, true);
      grows = true;
    }
    Edge* edge = grows ? nullptr : bestEdge(order, reached, shared);
    if (edge == nullptr) continue;
    grows = true;
    const auto trace = [&](const Searches& each) {
      return finder_.trace(inputs_[edge->target], each, false);
    };
    if (!edge->is_served) edge->is_served = std::ranges::all_of(edge->lookups, trace);
    if (edge->is_served == false) continue;
    const InputSet before = reached;
    reach(edge->target, edge->sources, !edge->is_from_key, edge->unused);
    if (edge->yield != Yield::One) shared |= before;
  }
  JoinTree tree;
  for (std::size_t i = 0; i < inputs_.size(); ++i) tree.is_served = tree.is_served && !isTied(i, reached);
  for (std::size_t i = 0; i < reads_.size(); ++i) {
    if (!followed[i] && (reads_[i] & ~reached) == 0) tree.only_tested.push_back(i);
  }
  return tree;
}

}  // namespace kept::algebra
