// PostgreSQL joins on a range, an OR or IS NOT DISTINCT FROM by comparing each row with every other. The
// rules have an Index for that, and it is filled before anything above it is read.
#include "algebra/range_joins.hpp"

#include <algorithm>
#include <map>

#include "algebra/use_indexes.hpp"

namespace kept::algebra {
namespace {

// A bound on one side alone finds about half of the rows.
bool beatsHash(const Searches& searches) {
  return hasRange(searches) ||
         std::ranges::any_of(searches, [](const Search& search) { return !search.strict; });
}

class RangeJoins : Builder {
 public:
  RangeJoins(Scalars& scalars, FunctionRef<bool(const PossibleLookup&)> pays)
      : Builder(scalars), pays_(pays) {}

  PlanPtr rewrite(const PlanPtr& plan, Plans inputs) {
    if (plan->as<Join>()) inputs = withLookups(*plan, inputs);
    return withSameColumns(plan, std::move(inputs));
  }

 private:
  struct Link {
    std::size_t driver;
    std::size_t target;
    Access access;
    Searches searches;
    PlanPtr by_arms{};  // the target's rows, if an OR finds them
  };

  // The best first.
  std::vector<Link> linksOf(const Plan& join) {
    const Join& op = *join.as<Join>();
    const bool inner = op.kind == Join::Kind::Inner;
    const ColumnSet read = reads(op.conditions);
    std::vector<Link> links;
    for (std::size_t target = inner ? 0 : 1; target < (inner ? join.inputs.size() : 2); ++target) {
      const Plan& sought = *join.inputs[target];
      if (!beatsHash(searchesOn(op.conditions, sought, read, scalars)) &&
          armsOn(op.conditions, sought, read, scalars).empty())
        continue;
      for (std::size_t driver = 0; driver < (inner ? join.inputs.size() : 1); ++driver) {
        if (driver == target) continue;
        const ColumnSet known = setOf(join.inputs[driver]->columns);
        Searches searches = searchesOn(op.conditions, sought, known, scalars);
        const Access access = accessTo(sought, searches, scalars);
        if (access != Access::None && beatsHash(searches)) {
          links.push_back({driver, target, access, std::move(searches)});
        } else if (access == Access::None || !isNarrow(searches)) {
          if (const PlanPtr found = lookUpArms(join.inputs[target], op.conditions, known, scalars))
            links.push_back({driver, target, Access::Own, {}, found});
        }
      }
    }
    std::ranges::stable_sort(links, std::ranges::greater(), &Link::access);
    return links;
  }

  PossibleLookup lookupOf(const Plan& join, const Plans& inputs, const Link& link) {
    const Join& op = *join.as<Join>();
    PossibleLookup lookup{
        inputs[link.driver],
        inputs[link.target],
        link.by_arms ? link.by_arms : lookUp(join.inputs[link.target], link.searches, scalars),
        inputs[link.driver]->columns,
        op.conditions,
        op.kind == Join::Kind::Inner && inputs.size() > 2};
    const ColumnSet read = reads(op.conditions);
    std::erase_if(lookup.read, [&](ColumnId column) { return !read.contains(column); });
    const ColumnSet both = setOf(concat(lookup.read, lookup.target->columns));
    std::erase_if(lookup.equalities, [&](Expr condition) {
      return !scalars.asEquality(condition) || !within(scalars.columnsOf(condition), both);
    });
    for (const Search& search : link.searches) {
      const auto test = search.indexable && !search.hasList() ? scalars.isTooLong(search.own) : std::nullopt;
      if (test && !contains(lookup.too_long, *test)) lookup.too_long.push_back(*test);
    }
    return lookup;
  }

  // An input that is looked up comes after its driver.
  Plans withLookups(const Plan& join, const Plans& inputs) {
    std::map<std::size_t, std::size_t> drivers;
    const auto chainOf = [&](std::size_t input) {
      std::vector<std::size_t> chain{input};
      while (drivers.contains(chain.back())) chain.push_back(drivers.at(chain.back()));
      return chain;
    };
    Plans result = inputs;
    for (const Link& link : linksOf(join)) {
      if (drivers.contains(link.target) || std::ranges::count(chainOf(link.driver), link.target) > 0)
        continue;
      if (link.access != Access::Native) {  // which the planner knows of
        const PossibleLookup lookup = lookupOf(join, inputs, link);
        if (!pays_(lookup)) continue;
        result[link.target] = lookup.found;
      }
      drivers[link.target] = link.driver;
    }
    if (result == inputs || join.as<Join>()->kind != Join::Kind::Inner) return result;
    std::multimap<std::size_t, PlanPtr> by_depth;
    for (std::size_t i = 0; i < result.size(); ++i) by_depth.emplace(chainOf(i).size(), result[i]);
    std::ranges::transform(by_depth, result.begin(), [](const auto& entry) { return entry.second; });
    return result;
  }

  FunctionRef<bool(const PossibleLookup&)> pays_;
};

}  // namespace

PlanPtr probeRangeJoins(const PlanPtr& query, Scalars& scalars,
                        FunctionRef<bool(const PossibleLookup&)> pays) {
  if (!hasOwnIndex(query)) return query;
  RangeJoins joins(scalars, pays);
  return rebuild(query,
                 [&](const PlanPtr& node, Plans inputs) { return joins.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra
