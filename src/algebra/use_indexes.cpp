// An Index is of use in one direction of a join only, and the planner does not know that it stands for its
// table. So the query is walked outwards from its change, and an input that is reached through an Index
// becomes a lateral subquery: the Index's matches, and then the table's rows by their primary key. All
// conditions stay where they were, so the Index need only find no fewer rows than match.
#include "algebra/use_indexes.hpp"

#include <algorithm>

#include "algebra/indexes/probes.hpp"

namespace kept::algebra {
namespace {

constexpr auto kAlways = [](int /*state*/) { return true; };
constexpr auto kMany = [](const PlanPtr& /*rows*/) { return 1e9; };

class Router : Builder {
  using Means = Indexed::Path::Means;

 public:
  Router(Scalars& scalars, FunctionRef<bool(int)> worthwhile,
         FunctionRef<double(const PlanPtr&)> rows_of = kMany)
      : Builder(scalars), worthwhile_(worthwhile), rows_of_(rows_of) {}

  // At least those of the plan's rows that the searches find.
  PlanPtr route(const PlanPtr& plan, const Searches& searches) {
    if (plan->as<Indexed>()) {
      const Indexed::Path* path = pathFor(*plan, searches);
      if (path == nullptr) return route(plan->input(), searches);
      return path->isUnknownToPlanner() ? probe(*plan, *path, searches, scalars) : route(plan->input(), {});
    }
    if (plan->as<Join>()) return joined(*plan, searches);
    Plans inputs;
    for (std::size_t i = 0; i < plan->inputs.size(); ++i)
      inputs.push_back(route(plan->inputs[i], below(*plan, i, searches)));
    return inputs.empty() ? plan : makePlan(plan->op, std::move(inputs), plan->columns);
  }

  Access accessTo(const Plan& plan, const Searches& searches) {
    if (searches.empty()) return Access::None;
    if (const Indexed::Path* path = plan.as<Indexed>() ? pathFor(plan, searches) : nullptr)
      return !path->isUnknownToPlanner() ? Access::Native
             : path->range.size() == 2   ? Access::OwnExtents
                                         : Access::Own;
    Access best = Access::None;
    for (std::size_t i = 0; i < (plan.as<Indexed>() ? 1 : plan.inputs.size()); ++i)
      best = std::max(best, accessTo(*plan.inputs[i], below(plan, i, searches)));
    return best;
  }

 private:
  Searches below(const Plan& plan, std::size_t input, const Searches& searches) {
    return isStateful(plan) ? Searches() : searchesBelow(plan, input, searches, scalars);
  }

  bool usesRange(const Indexed::Path& path, const Searches& searches) {
    using enum Search::Kind;
    if (path.range.size() == 2)
      return findSearch(searches, path.range[0], AtMost, scalars) &&
             findSearch(searches, path.range[1], AtLeast, scalars);
    return !path.range.empty() && std::ranges::any_of(searches, [&](const Search& each) {
      return scalars.same(each.own, path.range[0]) && path.covers(each);
    });
  }

  bool serves(const Indexed::Path& path, const Searches& searches) {
    const auto is_given = [&](Expr own) {
      const Search* search = findSearch(searches, own, Search::Kind::Equal, scalars);
      return search != nullptr && (search->key_value || path.means != Means::Partition);
    };
    return std::ranges::all_of(path.equal, is_given) &&
           (path.servesEqualitiesAlone() || usesRange(path, searches));
  }

  // Whether the planner could join by a hash without the index. Otherwise it would read the table for each
  // row.
  bool canHash(const Indexed::Path& path, const Searches& searches) {
    return !usesRange(path, searches) && std::ranges::all_of(path.equal, [&](Expr own) {
      return findSearch(searches, own, Search::Kind::Equal, scalars)->strict;
    });
  }

  const Indexed::Path* pathFor(const Plan& plan, const Searches& searches) {
    const auto merit = [&](const Indexed::Path& path) {
      return std::pair(path.equal.size() + (usesRange(path, searches) ? path.range.size() : 0),
                       !path.hasOwnIndex());
    };
    const Indexed::Path* best = nullptr;
    for (const Indexed::Path& path : plan.as<Indexed>()->paths) {
      if (path.means == Means::None || !serves(path, searches)) continue;
      if (path.means >= Means::Counts && canHash(path, searches) && !worthwhile_(stateOf(plan, path)))
        continue;
      if (best == nullptr || merit(path) > merit(*best)) best = &path;
    }
    return best;
  }

  // Of the inputs, the one that is best reached. Their number if none is.
  std::size_t bestOf(const Plans& inputs, FunctionRef<Searches(std::size_t)> searches) {
    std::size_t best = inputs.size();
    Access most = Access::None;
    for (std::size_t i = 0; i < inputs.size() && most != Access::Native; ++i) {
      const Access access = accessTo(*inputs[i], searches(i));
      if (access > most) std::tie(most, best) = std::pair(access, i);
    }
    return best;
  }

  // Where a join that is read whole is best entered: at the table of which a filter leaves the least share.
  struct Start {
    double share = 1;
    bool is_large = true;
    std::size_t input = 0;

    auto operator<=>(const Start&) const = default;
  };

  Start startOfJoin(const Plan& join) {
    Start best;
    for (std::size_t i = 0; i < (join.as<Join>()->kind == Join::Kind::Inner ? join.inputs.size() : 1); ++i) {
      const Start own = startOf(join.inputs[i]);
      best = std::min(best, {own.share, own.is_large, i});
    }
    return best;
  }

  Start startOf(const PlanPtr& plan) {
    constexpr double kFewRows = 3000;  // more than the ten pages that a table has until it is vacuumed
    if (const auto known = starts_.find(plan); known != starts_.end()) return known->second;
    PlanPtr below = plan;
    bool is_filtered = false;
    for (; below->as<Project>() || below->as<Filter>() || below->as<Clocked>() || below->as<Indexed>();
         below = below->input())
      is_filtered = is_filtered || below->as<Filter>();
    if (below->as<Join>()) return starts_[plan] = startOfJoin(*below);
    if (!below->inputs.empty() || !FreeColumns(scalars).of(plan).empty()) return {};
    const double rows = rows_of_(plan);
    // A filter on a state has no index that a start elsewhere would leave unused.
    const bool is_large = rows > kFewRows;
    const bool counts = is_filtered && (below->as<Scan>() || !is_large);
    return starts_[plan] = {counts ? rows / rows_of_(below) : 1, is_large};
  }

  PlanPtr joined(const Plan& plan, const Searches& searches) {
    Join op = *plan.as<Join>();
    Plans waiting = plan.inputs;
    if (op.kind != Join::Kind::Inner) waiting.resize(2);
    Plans inputs;
    ColumnSet known;
    const auto take = [&](std::size_t next, PlanPtr routed) {
      inputs.push_back(std::move(routed));
      known.merge(setOf(waiting[next]->columns));
      waiting.erase(waiting.begin() + static_cast<std::ptrdiff_t>(next));
    };

    for (std::size_t i = 0; i < waiting.size();) {
      const bool drives = hasArgument(*waiting[i]) && (i == 0 || op.kind == Join::Kind::Inner);
      drives ? take(i, route(waiting[i], {})) : void(++i);
    }
    Exprs links = op.conditions;
    if (inputs.empty()) {
      const auto from_above = [&](std::size_t input) { return below(plan, input, searches); };
      std::size_t first = bestOf(waiting, from_above);
      if (const Start start = first == waiting.size() ? startOfJoin(plan) : Start(); !start.is_large)
        first = start.input;
      if (first == waiting.size()) return std::make_shared<const Plan>(plan);
      std::size_t position = 0;
      std::erase_if(links, [&](Expr /*condition*/) { return !op.follows(first, position++); });
      if (first > 0) op = {Join::Kind::Inner, op.conditions};  // the searches reject a row that has no match
      take(first, route(waiting[first], from_above(first)));
    }
    const auto from_known = [&](std::size_t input) {
      return searchesOn(links, *waiting[input], known, scalars);
    };
    while (!waiting.empty()) {
      std::size_t next = bestOf(waiting, from_known);
      PlanPtr routed;
      if (next == waiting.size() || !isNarrow(from_known(next))) {
        for (std::size_t i = 0; i < waiting.size() && !routed; ++i) {
          routed = lookUpArms(waiting[i], links, known, scalars);
          if (routed) next = i;
        }
      }
      if (next == waiting.size()) next = firstLinked(waiting, links, known);
      take(next, routed ? routed : route(waiting[next], from_known(next)));
    }
    op.only_tested.clear();
    return makePlan(std::move(op), std::move(inputs), plan.columns);
  }

  // Such as a small table, which needs no path but may lead to one that has.
  std::size_t firstLinked(const Plans& inputs, const Exprs& conditions, const ColumnSet& known) {
    for (const Expr condition : conditions) {
      const ColumnSet read = scalars.columnsOf(condition);
      for (std::size_t i = 0; i < inputs.size() && intersects(read, known); ++i) {
        if (intersects(read, setOf(inputs[i]->columns))) return i;
      }
    }
    return 0;
  }

  FunctionRef<bool(int)> worthwhile_;
  FunctionRef<double(const PlanPtr&)> rows_of_;
  std::unordered_map<PlanPtr, Start> starts_;
};

}  // namespace

bool hasArgument(const Plan& query) {
  return query.as<Argument>() ||
         std::ranges::any_of(query.inputs, [](const PlanPtr& input) { return hasArgument(*input); });
}

bool hasOwnIndex(const PlanPtr& query) {
  return std::ranges::any_of(nodesOf(query), [](const Plan* node) {
    const auto* op = node->as<Indexed>();
    return op && std::ranges::any_of(op->paths, &Indexed::Path::isUnknownToPlanner);
  });
}

Access accessTo(const Plan& query, const Searches& searches, Scalars& scalars) {
  return Router(scalars, kAlways).accessTo(query, searches);
}

PlanPtr lookUp(const PlanPtr& query, const Searches& searches, Scalars& scalars) {
  return Router(scalars, kAlways).route(query, searches);
}

// Each arm passes over the rows that an earlier one has found.
PlanPtr lookUpArms(const PlanPtr& query, const Exprs& conditions, const ColumnSet& known, Scalars& scalars) {
  Router always(scalars, kAlways);  // no hash could join these
  const Arms arms = armsOn(conditions, *query, known, scalars);
  const auto has = [&](Access access) {
    return [&, access](const Arm& arm) { return always.accessTo(*query, arm.searches) == access; };
  };
  if (std::ranges::any_of(arms, has(Access::None)) || std::ranges::all_of(arms, has(Access::Native)))
    return nullptr;
  Plans branches;
  Exprs not_earlier;
  for (const Arm& arm : arms) {
    branches.push_back(fenced(always.route(query, arm.searches), concat(not_earlier, {arm.condition})));
    not_earlier.push_back(scalars.choose(arm.condition, scalars.boolean(false), scalars.boolean(true)));
  }
  return makePlan(UnionAll{}, std::move(branches), query->columns);
}

PlanPtr useIndexes(const PlanPtr& query, Scalars& scalars, FunctionRef<bool(int state)> worthwhile,
                   FunctionRef<double(const PlanPtr&)> rows_of) {
  return hasOwnIndex(query) ? Router(scalars, worthwhile, rows_of).route(query, {}) : query;
}

}  // namespace kept::algebra
