// An Index is of use in one direction of a join only, and the planner does not know that it stands for its
// table. So the query is walked outwards from its change, and an input that is reached through an Index
// becomes a lateral subquery: the Index's matches, and then the table's rows by their primary key. All
// conditions stay where they were, so the Index need only find no fewer rows than match.
#include "algebra/use_indexes.hpp"

#include <algorithm>
#include <utility>

#include "algebra/plan.hpp"

namespace kept::algebra {
namespace {

constexpr auto kAlways = [](int /*state*/) { return true; };

PlanPtr fenced(PlanPtr rows, Exprs conditions) {
  Columns columns = rows->columns;
  return makePlan(TopK{}, {filter(std::move(rows), std::move(conditions))}, std::move(columns));
}

class Router : Builder {
  using Means = Indexed::Path::Means;

 public:
  Router(Scalars& scalars, FunctionRef<bool(int)> worthwhile) : Builder(scalars), worthwhile_(worthwhile) {}

  // At least those of the plan's rows that the searches find.
  PlanPtr route(const PlanPtr& plan, const Searches& searches) {
    if (plan->as<Indexed>()) {
      const Indexed::Path* path = pathFor(*plan, searches);
      if (path == nullptr) return route(plan->input(), searches);
      if (path->hasOwnIndex()) return probe(*plan, *path, searches);
      if (path->means == Means::Partition) return probePartition(*plan, *path, searches);
      return path->means == Means::Bucket ? probeBucket(*plan, *path, searches) : route(plan->input(), {});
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

  const Search* find(const Searches& searches, Expr own, Search::Kind kind) {
    const auto found = std::ranges::find_if(
        searches, [&](const Search& search) { return search.kind == kind && scalars.same(search.own, own); });
    return found != searches.end() ? &*found : nullptr;
  }

  bool usesRange(const Indexed::Path& path, const Searches& searches) {
    using enum Search::Kind;
    if (path.range.size() == 2)
      return find(searches, path.range[0], AtMost) && find(searches, path.range[1], AtLeast);
    return !path.range.empty() && std::ranges::any_of(searches, [&](const Search& each) {
      return scalars.same(each.own, path.range[0]) && path.covers(each);
    });
  }

  bool serves(const Indexed::Path& path, const Searches& searches) {
    const auto is_given = [&](Expr own) {
      const Search* search = find(searches, own, Search::Kind::Equal);
      return search != nullptr && (search->key_value || path.means != Means::Partition);
    };
    return std::ranges::all_of(path.equal, is_given) &&
           (path.servesEqualitiesAlone() || usesRange(path, searches));
  }

  // Whether the planner could join by a hash without the index. Otherwise it would read the table for each
  // row.
  bool canHash(const Indexed::Path& path, const Searches& searches) {
    return !usesRange(path, searches) && std::ranges::all_of(path.equal, [&](Expr own) {
      return find(searches, own, Search::Kind::Equal)->strict;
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
      if (path.hasOwnIndex() && canHash(path, searches) &&
          !worthwhile_(plan.inputs[path.input]->as<Stored>()->state))
        continue;
      if (best == nullptr || merit(path) > merit(*best)) best = &path;
    }
    return best;
  }

  Expr equal(ColumnId column, Expr value) {
    return scalars.withOperands(scalars.equalAs(scalars.groupingKey(column), column),
                                {scalars.reference(column), value});
  }

  // An Index may have no statistics yet. Saying a condition twice keeps the planner from expecting so many
  // rows of it that it would scan the tables that follow.
  PlanPtr overlapping(const Plan& stored, const Columns& columns, const Indexed::Path& path,
                      const Searches& searches) {
    using enum Search::Kind;
    Exprs hashes;
    Exprs conditions;
    for (const Expr own : path.equal) {
      const Search* search = find(searches, own, Equal);
      if (search->strict) conditions.push_back(equal(columns[hashes.size()], search->other));
      hashes.push_back(search->other);
    }
    const Expr overlap = scalars.overlap(
        scalars.reference(columns[hashes.size()]),
        scalars.extent(scalars.groupHash(hashes), find(searches, path.range[1], AtLeast)->other,
                       find(searches, path.range[0], AtMost)->other));
    return fenced(makePlan(stored.op, {}, columns), concat(conditions, {overlap, overlap}));
  }

  const Search* listFor(const Searches& searches, Expr own) {
    const Search* among = find(searches, own, Search::Kind::Among);
    return among != nullptr ? among : find(searches, own, Search::Kind::Contains);
  }

  PlanPtr soughtForEach(Seek op, const Columns& payload, Expr list, const Exprs& conditions) {
    const auto [positions, position] = withEachPosition(oneRow(), list, scalars);
    op.lower_bounds = op.upper_bounds = {position};
    return fenced(makePlan(Join{}, {positions, makePlan(std::move(op), {}, payload)}, payload), conditions);
  }

  PlanPtr sought(const Plan& stored, const Columns& payload, const Indexed::Path& path,
                 const Searches& searches) {
    using enum Search::Kind;
    Seek op{stored.as<Stored>()->state, stored.columns.size() - payload.size()};
    Exprs conditions;
    for (const Expr own : path.equal) {
      const Search* search = find(searches, own, Equal);
      if (search->strict) conditions.push_back(scalars.negate(scalars.isNull(search->other)));
      op.keys.push_back(search->other);
    }
    if (path.means == Means::OwnHashes)
      op.lower_bounds = op.upper_bounds = {scalars.hashPosition(std::exchange(op.keys, {}))};
    if (const Search* list = path.range.empty() ? nullptr : listFor(searches, path.range[0])) {
      if (list->kind == Among) return soughtForEach(std::move(op), payload, list->other, conditions);
      op.lower_bounds = op.upper_bounds = {list->other};
    }
    for (const Search& search : searches) {
      if (path.range.empty() || !scalars.same(search.own, path.range[0])) continue;
      if (search.kind == AtLeast) op.lower_bounds.push_back(search.other);
      if (search.kind == AtMost) op.upper_bounds.push_back(search.other);
    }
    return fenced(makePlan(std::move(op), {}, payload), conditions);
  }

  PlanPtr probe(const Plan& plan, const Indexed::Path& path, const Searches& searches) {
    const Plan& stored = *plan.inputs[path.input];
    const Columns columns = newColumns(references(stored.columns));
    const auto leading =
        path.means == Means::OwnHashes ? 1 : std::ssize(path.equal) + (path.range.empty() ? 0 : 1);
    const Columns payload(columns.begin() + leading, columns.end());
    const PlanPtr found = path.range.size() == 2 ? overlapping(stored, columns, path, searches)
                                                 : sought(stored, payload, path, searches);
    if (path.primary_key.empty()) return rename(select(found, payload), plan.columns);

    Columns key = newColumns(references(payload));
    const PlanPtr table = withAttributes(plan.input(), path.primary_key, key, scalars);
    Exprs same_key;
    for (std::size_t i = 0; i < key.size(); ++i)
      same_key.push_back(scalars.equalAs(scalars.groupingKey(key[i]), payload[i]));
    return makePlan(Join{}, {found, fenced(table, same_key)}, plan.columns);
  }

  PlanPtr probePartition(const Plan& plan, const Indexed::Path& path, const Searches& searches) {
    Exprs keys;
    for (const Expr own : path.equal)
      keys.push_back(find(searches, own, Search::Kind::Equal)->key_value.value());
    return transform(plan.input(), [&](const PlanPtr& node) {
      const auto* stored = node->as<Stored>();
      return stored != nullptr ? makePlan(Seek{stored->state, 0, keys}, {}, node->columns) : node;
    });
  }

  PlanPtr probeBucket(const Plan& plan, const Indexed::Path& path, const Searches& searches) {
    Exprs conditions;
    for (const Expr own : path.equal) {
      Search search = *find(searches, own, Search::Kind::Equal);
      Exprs operand{search.operand};
      leafOf(plan, operand, scalars);
      search.operand = operand.front();
      conditions.push_back(scalars.indexCondition(search));
    }
    return transform(plan.input(),
                     [&](const PlanPtr& node) { return node->as<Scan>() ? fenced(node, conditions) : node; });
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

  // The rows of an OR are looked up for each arm, but for those that an earlier arm has found. Null if the
  // planner can do that itself, or if nothing can.
  PlanPtr probeArms(const PlanPtr& plan, const Exprs& conditions, const ColumnSet& known) {
    Router always(scalars, kAlways);  // no hash could join these
    const Arms arms = armsOn(conditions, *plan, known, scalars);
    const auto has = [&](Access access) {
      return [&, access](const Arm& arm) { return always.accessTo(*plan, arm.searches) == access; };
    };
    if (std::ranges::any_of(arms, has(Access::None)) || std::ranges::all_of(arms, has(Access::Native)))
      return nullptr;
    Plans branches;
    Exprs not_earlier;
    for (const Arm& arm : arms) {
      branches.push_back(fenced(always.route(plan, arm.searches), concat(not_earlier, {arm.condition})));
      not_earlier.push_back(scalars.choose(arm.condition, scalars.boolean(false), scalars.boolean(true)));
    }
    return makePlan(UnionAll{}, std::move(branches), plan->columns);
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
      const std::size_t first = bestOf(waiting, from_above);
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
          routed = probeArms(waiting[i], links, known);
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

PlanPtr useIndexes(const PlanPtr& query, Scalars& scalars, FunctionRef<bool(int state)> worthwhile) {
  return hasOwnIndex(query) ? Router(scalars, worthwhile).route(query, {}) : query;
}

}  // namespace kept::algebra
