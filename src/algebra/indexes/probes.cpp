#include "algebra/indexes/probes.hpp"

#include <algorithm>
#include <utility>

#include "algebra/search.hpp"

namespace kept::algebra {
namespace {

class Prober : Builder {
  using Means = Indexed::Path::Means;

 public:
  Prober(const Indexed::Path& path, const Searches& searches, Scalars& scalars)
      : Builder(scalars), path_(path), searches_(searches) {}

  PlanPtr byOwnIndex(const Plan& plan) {
    const Plan& stored = *plan.inputs[path_.input];
    const Columns columns = newColumns(references(stored.columns));
    const auto width = path_.primary_key.empty() ? std::ssize(plan.columns) : std::ssize(path_.primary_key);
    const Columns payload(columns.end() - width, columns.end());
    const PlanPtr found = path_.range.size() == 2 ? overlapping(stored, columns) : sought(stored, payload);
    if (path_.primary_key.empty()) return rename(select(found, payload), plan.columns);

    Columns key = newColumns(references(payload));
    const PlanPtr table = withAttributes(plan.input(), path_.primary_key, key, scalars);
    Exprs same_key;
    for (std::size_t i = 0; i < key.size(); ++i)
      same_key.push_back(scalars.equalAs(scalars.groupingKey(key[i]), payload[i]));
    return makePlan(Join{}, {found, fenced(table, same_key)}, plan.columns);
  }

  PlanPtr byPartition(const Plan& plan) {
    Seek op{stateOf(plan, path_)};
    for (const Expr own : path_.equal) op.keys.push_back(find(own, Search::Kind::Equal)->key_value.value());
    return withSeek(plan.input(), op);
  }

  PlanPtr byCounts(const Plan& plan) {
    Exprs hashes;
    for (const Expr own : path_.equal) hashes.push_back(find(own, Search::Kind::Equal)->other);
    const Exprs position{scalars.hashPosition(hashes)};
    return withSeek(plan.input(),
                    {.state = stateOf(plan, path_), .lower_bounds = position, .upper_bounds = position});
  }

  PlanPtr byBucket(const Plan& plan) {
    Exprs conditions;
    for (const Expr own : path_.equal) {
      Search search = *find(own, Search::Kind::Equal);
      Exprs operand{search.operand};
      leafOf(plan, operand, scalars);
      search.operand = operand.front();
      conditions.push_back(scalars.indexCondition(search));
    }
    return transform(plan.input(),
                     [&](const PlanPtr& node) { return node->as<Scan>() ? fenced(node, conditions) : node; });
  }

 private:
  const Search* find(Expr own, Search::Kind kind) { return findSearch(searches_, own, kind, scalars); }

  Expr equal(ColumnId column, Expr value) {
    return scalars.withOperands(scalars.equalAs(scalars.groupingKey(column), column),
                                {scalars.reference(column), value});
  }

  // An Index may have no statistics yet. Saying a condition twice keeps the planner from expecting so many
  // rows of it that it would scan the tables that follow.
  PlanPtr overlapping(const Plan& stored, const Columns& columns) {
    using enum Search::Kind;
    Exprs hashes;
    Exprs conditions;
    for (const Expr own : path_.equal) {
      const Search* search = find(own, Equal);
      if (search->strict) conditions.push_back(equal(columns[hashes.size()], search->other));
      hashes.push_back(search->other);
    }
    std::size_t column = hashes.size();
    for (const Expr part :
         scalars.extent(hashes, find(path_.range[1], AtLeast)->other, find(path_.range[0], AtMost)->other))
      conditions.insert(conditions.end(), 2, scalars.overlap(scalars.reference(columns[column++]), part));
    return fenced(makePlan(stored.op, {}, columns), conditions);
  }

  const Search* listFor(Expr own) {
    const Search* among = find(own, Search::Kind::Among);
    return among != nullptr ? among : find(own, Search::Kind::Contains);
  }

  PlanPtr soughtForEach(Seek op, const Columns& payload, Expr list, const Exprs& conditions) {
    const auto [positions, position] = withEachPosition(oneRow(), list, scalars);
    op.lower_bounds = op.upper_bounds = {position};
    return fenced(makePlan(Join{}, {positions, makePlan(std::move(op), {}, payload)}, payload), conditions);
  }

  PlanPtr sought(const Plan& stored, const Columns& payload) {
    using enum Search::Kind;
    Seek op{stored.as<Stored>()->state, stored.columns.size() - payload.size()};
    Exprs conditions;
    for (const Expr own : path_.equal) {
      const Search* search = find(own, Equal);
      if (search->strict) conditions.push_back(scalars.negate(scalars.isNull(search->other)));
      op.keys.push_back(search->other);
    }
    if (path_.means == Means::OwnHashes)
      op.lower_bounds = op.upper_bounds = {scalars.hashPosition(std::exchange(op.keys, {}))};
    if (const Search* list = path_.range.empty() ? nullptr : listFor(path_.range[0])) {
      if (list->kind == Among) return soughtForEach(std::move(op), payload, list->other, conditions);
      op.lower_bounds = op.upper_bounds = {list->other};
    }
    for (const Search& search : searches_) {
      if (path_.range.empty() || !scalars.same(search.own, path_.range[0])) continue;
      if (search.kind == AtLeast) op.lower_bounds.push_back(search.other);
      if (search.kind == AtMost) op.upper_bounds.push_back(search.other);
    }
    return fenced(makePlan(std::move(op), {}, payload), conditions);
  }

  const Indexed::Path& path_;
  const Searches& searches_;
};

}  // namespace

PlanPtr fenced(PlanPtr rows, Exprs conditions) {
  Columns columns = rows->columns;
  return makePlan(TopK{}, {filter(std::move(rows), std::move(conditions))}, std::move(columns));
}

const Search* findSearch(const Searches& searches, Expr own, Search::Kind kind, const Scalars& scalars) {
  const auto found = std::ranges::find_if(
      searches, [&](const Search& search) { return search.kind == kind && scalars.same(search.own, own); });
  return found != searches.end() ? &*found : nullptr;
}

const Plan& stateBelow(const Plan& query) {
  return query.inputs.empty() ? query : stateBelow(*query.input());
}

PlanPtr withSeek(const PlanPtr& query, const Seek& op) {
  if (query->inputs.empty()) return makePlan(op, {}, query->columns);
  Plans inputs = query->inputs;
  inputs.front() = withSeek(query->input(), op);
  return withSameColumns(query, std::move(inputs));
}

int stateOf(const Plan& indexed, const Indexed::Path& path) {
  return stateReadBy(stateBelow(*indexed.inputs[path.input])).value();
}

PlanPtr probe(const Plan& indexed, const Indexed::Path& path, const Searches& searches, Scalars& scalars) {
  Prober prober(path, searches, scalars);
  if (path.hasOwnIndex()) return prober.byOwnIndex(indexed);
  if (path.means == Indexed::Path::Means::Counts) return prober.byCounts(indexed);
  return path.means == Indexed::Path::Means::Partition ? prober.byPartition(indexed)
                                                       : prober.byBucket(indexed);
}

}  // namespace kept::algebra
