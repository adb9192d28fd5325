// Each lookup that a rule makes is followed down to the table or state that answers it. Where no index there
// serves, an Index is added. For a table with a primary key it holds only that key beside the search key, so
// that an update of any other column never touches it.
#include <algorithm>

#include "algebra/bounds.hpp"
#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"
#include "algebra/time/horizon.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

constexpr std::size_t kMostKeys = 16;  // any further equalities are only tested

class Indexer : Builder {
  using Path = Indexed::Path;
  using Kind = Search::Kind;

 public:
  Indexer(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
      : Builder(scalars),
        catalog_(catalog),
        traits_(traitsOf(root, scalars)),
        cutoffs_(cutoffsOf(root, scalars)) {}

  void planLookups(const Plan& plan) {
    const bool sums_up = plan.as<Aggregate>() || plan.as<TopK>();
    if (readsOneSide(sums_up ? *plan.input() : plan, references(columnsOf(groupKeys(plan)))))
      catalog_.noteFullRead("a total or a limit over all rows on one side of a bound");
    if (const auto* op = plan.as<Join>()) {
      const bool inner = op->kind == Join::Kind::Inner;
      const bool pairs = inner || op->kind == Join::Kind::Left;
      bool bounded = !pairs || (inner ? planJoin(plan.inputs, op->conditions, movedBounds(plan))
                                      : planJoin({plan.inputs[0], plan.inputs[1]}, op->conditions, {}));
      if (!inner) {
        const Exprs& conditions = pairs ? op->match_conditions : op->conditions;
        bounded =
            planJoin({plan.input(), plan.inputs.back()}, conditions, movedBounds(plan), true) && bounded;
      }
      if (!bounded) catalog_.noteFullRead("a join on a condition that no index can serve");
    } else if (const auto* clocked = plan.as<Clocked>()) {
      if (!planClocked(plan, clocked->predicate) && !scalars.movesInSteps(clocked->predicate))
        catalog_.noteFullRead("a comparison with the time that no index can serve");
    } else if (const char* construct = groupReader(plan)) {
      if (!trace(plan.input(), searchesOn(groupKeys(plan), scalars), true)) catalog_.noteFullRead(construct);
    }
  }

  PlanPtr rewrite(const PlanPtr& old, Plans inputs) {
    if (const auto found = domains_.find(old.get()); found != domains_.end()) {
      const PlanPtr domain = domainOf(inputs.front(), found->second);
      inputs.push_back(makePlan(Totals{*domain->as<Aggregate>()}, domain->inputs, domain->columns));
    }
    const PlanPtr plan = withSameColumns(old, std::move(inputs));
    const auto found = paths_.find(old.get());
    if (found == paths_.end()) return plan;
    Indexed op{found->second};
    std::erase_if(op.paths, [&](const Path& path) {
      return path.input > 0 && path.range.empty() &&
             std::ranges::any_of(found->second, [&](const Path& other) {
               return !other.range.empty() && other.servesEqualitiesAlone() && same(other.equal, path.equal);
             });
    });
    const auto cutoff = cutoffs_.find(old.get());
    bool is_cut_off = false;
    Plans all{plan};
    for (Path& path : op.paths) {
      if (path.input == 0) continue;
      path.input = static_cast<int>(all.size());
      const bool takes_cutoff = !path.horizon && cutoff != cutoffs_.end();
      all.push_back(makeIndex(plan, path, takes_cutoff ? &cutoff->second : nullptr));
      is_cut_off = is_cut_off || takes_cutoff;
    }
    const PlanPtr indexed = makePlan(std::move(op), std::move(all), plan->columns);
    return is_cut_off ? withinCutoff(indexed, cutoff->second, horizon(), plan->columns, scalars) : indexed;
  }

 private:
  // A rule seeks the rows between a group's old bound and its new one.
  Substitution movedBounds(const Plan& plan) {
    Substitution ranges;
    const std::size_t count = plan.inputs.size();
    for (std::size_t i = plan.as<Join>()->kind == Join::Kind::Inner ? 0 : count - 1; i < count; ++i) {
      const auto bound = plan.inputs[i]->columns.size() > 1 ? boundOf(plan, i, scalars) : std::nullopt;
      if (bound)
        ranges[bound->column] =
            scalars.betweenBounds(bound->comparison, bound->column, bound->column).value();
    }
    return ranges;
  }

  // Whether a new group, or a new row of a domain, reads all rows on one side of a bound, as it does in
  // `(SELECT avg(x) FROM t WHERE at < outer.at)`.
  bool readsOneSide(const Plan& plan, const Exprs& groups) {
    if (isStateful(plan) || !traits_.at(&plan).multiplies) return false;
    ColumnSet outer;
    for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
      const Plan& input = *plan.inputs[i];
      const Exprs below = substitute(groups, definitionsOf(plan, i));
      const bool gives_groups = intersects(reads(below), setOf(input.columns));
      if (gives_groups && readsOneSide(input, below)) return true;
      if ((gives_groups || traits_.at(&input).has_domain) && !traits_.at(&input).bounded)
        outer.merge(setOf(input.columns));
    }
    const auto is_read_by_half = [&](const PlanPtr& input) {
      const Searches searches = searchesOn(plan.as<Join>()->conditions, *input, outer, scalars);
      const auto is_other = [&](const Search& search) { return search.kind != searches.front().kind; };
      return !traits_.at(input.get()).bounded && !intersects(outer, setOf(input->columns)) &&
             !searches.empty() &&
             (searches.front().kind == Kind::AtMost || searches.front().kind == Kind::AtLeast) &&
             std::ranges::none_of(searches, is_other);
    };
    return plan.as<Join>() && plan.as<Join>()->kind <= Join::Kind::Left &&
           std::ranges::any_of(plan.inputs, is_read_by_half);
  }

  // Names an operator that reads a group's rows again.
  const char* groupReader(const Plan& plan) {
    if (const auto* op = plan.as<Totals>()) {
      for (std::size_t i = 0; i < op->calls.size(); ++i) {
        if (op->orders[i] == 0 &&
            scalars.asAccumulable(op->calls[i]).value().kind == Accumulable::Kind::Extreme)
          return "a min or max whose values cannot be stored in order";
      }
      return nullptr;
    }
    if (plan.as<Aggregate>()) return "an aggregate whose value is made of every row";
    if (plan.as<Window>() && !plan.as<OrderedWindow>())
      return "a window whose rows cannot be stored in order";
    const auto* top = plan.as<TopK>();
    if (top == nullptr || top->by_index || plan.inputs.size() > 1) return nullptr;
    return top->limit ? "a limit whose rows cannot be stored in order" : "an OFFSET without a LIMIT";
  }

  bool planClocked(const Plan& plan, Expr predicate) {
    const Columns parameters = scalars.timeParameters(predicate);
    const Columns values = newColumns(references(parameters));
    const Crossings crossings = scalars.changedWithTime(predicate, renaming(parameters, values));
    Searches by_parameters;
    if (!parameters.empty()) {
      domains_[&plan] = parameters;
      const Expr image = scalars.image(parameters);
      const ColumnId tag = scalars.newColumn(image);
      const Expr same =
          scalars.withOperands(scalars.equalAs(scalars.imageKey(tag), tag), {image, scalars.reference(tag)});
      by_parameters = searchesOn({same}, *plan.input(), {tag}, scalars);
    }
    bool served = true;
    for (const Expr range : crossings.ranges.empty() ? crossings.all() : crossings.ranges) {
      const Searches searches =
          concat(searchesOn({range}, *plan.input(), setOf(values), scalars), by_parameters);
      served = trace(plan.input(), searches, true) && served;
    }
    return served || scalars.columnsOf(predicate).empty();
  }

  // Answers whether each input's change can reach the inputs that conditions tie it to. The rule of an outer
  // join looks up the matches of the rows that it has found, whether or not their own input changes.
  bool planJoin(const Plans& inputs, const Exprs& conditions, const Substitution& ranges,
                bool looks_back = false) {
    std::vector<ColumnSet> columns;
    ColumnSet all;
    for (const PlanPtr& input : inputs) all.merge(ColumnSet(columns.emplace_back(setOf(input->columns))));
    const auto changes = [&](const PlanPtr& input) { return traits_.at(input.get()).changes; };

    std::vector<std::pair<ColumnSet, std::size_t>> steps;  // from these columns, that input can be searched
    for (std::size_t sought = 0; sought < inputs.size(); ++sought) {
      const bool is_sought = std::ranges::count_if(inputs, changes) > (changes(inputs[sought]) ? 1 : 0);
      if (!is_sought && !(looks_back && sought == 1)) continue;
      Exprs tests = conditions;
      for (const auto& [bound, range] : ranges) {
        if (!columns[sought].contains(bound)) tests.push_back(range);
      }
      const Searches searches = searchesOn(tests, *inputs[sought], all, scalars);
      const std::size_t before = steps.size();
      const auto seek_from = [&](const ColumnSet& known) {
        Searches given;
        ColumnSet read;
        for (const Search& search : searches) {
          ColumnSet needed = scalars.columnsOf(search.other);
          if (needed.empty() || !within(needed, known)) continue;
          given.push_back(search);
          read.merge(needed);
        }
        if (!given.empty() && trace(inputs[sought], given, false)) steps.emplace_back(read, sought);
      };
      std::ranges::for_each(columns, seek_from);
      if (steps.size() == before) seek_from(all);
    }
    std::vector<ColumnSet> links;
    for (const Expr condition : conditions) links.push_back(scalars.columnsOf(condition));
    for (std::size_t changed = 0; changed < inputs.size(); ++changed) {
      if (changes(inputs[changed]) && !reachesAll(changed, inputs, columns, steps, links)) return false;
    }
    return true;
  }

  bool reachesAll(std::size_t changed, const Plans& inputs, const std::vector<ColumnSet>& columns,
                  const std::vector<std::pair<ColumnSet, std::size_t>>& steps,
                  const std::vector<ColumnSet>& links) {
    ColumnSet known;
    std::vector<bool> reached(inputs.size());
    const auto reach = [&](std::size_t input) {
      reached[input] = true;
      known.merge(ColumnSet(columns[input]));
    };
    const auto is_tied = [&](std::size_t input) {
      return std::ranges::any_of(links, [&](const ColumnSet& link) {
        return intersects(link, columns[input]) && intersects(link, known);
      });
    };
    reach(changed);
    for (std::size_t size = 0; std::exchange(size, known.size()) != known.size();) {
      for (const auto& [read, input] : steps) {
        if (!reached[input] && within(read, known)) reach(input);
      }
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!reached[i] && traits_.at(inputs[i].get()).bounded && is_tied(i)) reach(i);
      }
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!within(columns[i], known) && is_tied(i)) return false;
    }
    return true;
  }

  // Answers whether the rows can be found without reading all. Part of a join's key will do, but part of a
  // group's might find many other groups.
  bool trace(const PlanPtr& plan, const Searches& searches, bool by_all) {
    const Traits& traits = traits_.at(plan.get());
    if (traits.bounded || searches.empty()) return traits.bounded;
    Exprs none;
    if (leafOf(*plan, none, scalars) != nullptr) return addPath(plan, searches);

    bool found = true;
    std::pair<bool, std::size_t> most{};
    std::size_t best = 0;
    for (std::size_t i = 0; i < plan->inputs.size(); ++i) {
      const Searches below = searchesBelow(*plan, i, searches, scalars);
      if (below.empty()) continue;
      if (!plan->as<Join>()) {
        found = trace(plan->inputs[i], below, by_all) && found;
        most.first = true;
      } else if (const std::pair merit(below.size() == searches.size() || findsOne(plan->inputs[i], below),
                                       below.size());
                 merit > most) {
        std::tie(most, best) = std::pair(merit, i);
      }
    }
    if (!plan->as<Join>() && (most.first || plan->as<Project>() || plan->as<UnionAll>())) return found;
    if (most.second > 0 && (most.first || !by_all || traits.multiplies))
      return trace(plan->inputs[best], searchesBelow(*plan, best, searches, scalars), by_all && !most.first);
    return !traits.multiplies && addPath(plan, searches);
  }

  bool findsOne(const PlanPtr& plan, const Searches& searches) {
    Columns columns;
    for (const Search& search : searches) {
      const auto column = scalars.asColumn(search.operand);
      if (column && search.kind == Kind::Equal) columns.push_back(*column);
    }
    return catalog_.isUnique(plan, columns);
  }

  bool same(const Exprs& left, const Exprs& right) {
    return left.size() == right.size() &&
           std::ranges::all_of(left, [&](Expr each) { return contains(right, each); });
  }

  // Beside an equality, a bound on one side is left to be filtered: it finds about half of the rows.
  Path pathFor(const Searches& searches) {
    Path path;
    for (const Search& search : searches) {
      if (search.kind == Kind::Equal && path.equal.size() < kMostKeys && !contains(path.equal, search.own))
        path.equal.push_back(search.own);
    }
    for (const Search& low : searches) {
      for (const Search& high : searches) {
        if (low.kind != Kind::AtMost || high.kind != Kind::AtLeast || path.range.size() == 1) continue;
        if (scalars.same(low.own, high.own)) path.range = {low.own};
        if (path.range.empty()) path.range = {low.own, high.own};
      }
    }
    if (path.equal.empty() && path.range.empty() && !searches.empty())
      path.range = {std::ranges::min(searches, {}, &Search::kind).own};
    return path;
  }

  bool addPath(const PlanPtr& plan, Searches searches) {
    Path path = pathFor(searches);
    Exprs operands;
    for (const Search& search : searches) operands.push_back(search.operand);
    Lookup lookup{.leaf = leafOf(*plan, operands, scalars),
                  .needs_range = path.range.size() == 1 || path.equal.empty()};
    // The equalities alone may find a long history.
    if (lookup.leaf != nullptr && !lookup.leaf->as<Aggregate>() && !path.range.empty())
      lookup.needs_range = true;
    for (std::size_t i = 0; i < searches.size(); ++i) {
      Search search = searches[i];
      search.operand = operands[i];
      if (search.kind == Kind::Equal) lookup.equal.push_back(search);
      // A btree on one end of an extent would read half of the rows.
      const bool is_end = path.range.size() == 2 && !isWhole(searches, i);
      if (search.kind != Kind::Equal && contains(path.range, search.own) && !is_end)
        lookup.range.push_back(search);
    }
    // No index of the user's can end its scan at a bound that has no operator.
    if (std::ranges::count(lookup.range, 0U, &Search::op) > 0) lookup.range.clear();
    if (lookup.leaf != nullptr) path.index = catalog_.indexFor(lookup, path.state_columns);
    if (const auto partition = path.index.empty() ? partitionPath(lookup, searches) : std::nullopt)
      path = *partition;
    std::erase_if(searches, [](const Search& search) { return !search.indexable; });
    if (path.index.empty() && !searches.empty()) {
      path = pathFor(searches);
      path.input = 1;
      for (const Search& search : searches) {
        if (!path.horizon && path.range.size() == 1 && scalars.same(search.own, path.range[0]))
          path.horizon = search.horizon;
      }
    }
    std::vector<Path>& paths = paths_[plan.get()];
    const auto is_known = [&](const Path& known) {
      return same(known.equal, path.equal) && same(known.range, path.range) && known.input == path.input &&
             known.by_partition == path.by_partition;
    };
    const auto known = std::ranges::find_if(paths, is_known);
    known == paths.end() ? paths.push_back(path)
                         : void(known->horizon = furtherOf(known->horizon, path.horizon));
    return path.input > 0 || !path.index.empty();
  }

  // A window's own index has the rows of a partition together.
  std::optional<Path> partitionPath(const Lookup& lookup, const Searches& searches) {
    const auto* window = lookup.leaf != nullptr ? lookup.leaf->as<OrderedWindow>() : nullptr;
    if (window == nullptr || searches.size() != window->partition.size()) return std::nullopt;
    Path path{.index = "its state", .by_partition = true};
    for (const Key& key : window->partition) {
      const auto value = scalars.groupValue(key);
      const auto found = std::ranges::find_if(lookup.equal, [&](const Search& search) {
        return value && search.key_value && scalars.same(search.operand, *value);
      });
      if (found == lookup.equal.end()) return std::nullopt;
      path.equal.push_back(found->own);
    }
    return path;
  }

  // Whether the search's operand is itself a range, and so bounded from both sides.
  bool isWhole(const Searches& searches, std::size_t position) {
    return std::ranges::any_of(searches, [&](const Search& other) {
      return other.kind != searches[position].kind && scalars.same(other.operand, searches[position].operand);
    });
  }

  PlanPtr makeIndex(const PlanPtr& plan, Path& path, const Cutoff* cutoff) {
    const Plan* leaf = plan.get();
    while (leaf->as<Project>() || leaf->as<Filter>() || leaf->as<Indexed>()) leaf = leaf->input().get();
    PrimaryKey key = leaf->as<Scan>() ? catalog_.primaryKeyOf(*leaf->as<Scan>()) : PrimaryKey();
    const bool narrow = key.constraint != 0;
    path.primary_key = key.attributes;

    Index op{static_cast<Index::Range>(path.range.size()), {}, key.constraint};
    Exprs values = path.equal;
    if (op.range == Index::Range::Position) values.push_back(path.range[0]);
    if (op.range == Index::Range::Extent)
      values.push_back(scalars.extent(scalars.groupHash(path.equal), path.range[0], path.range[1]));
    PlanPtr rows = narrow ? withAttributes(plan, key.attributes, key.columns, scalars) : plan;
    values = concat(values, references(narrow ? key.columns : plan->columns));
    const auto width = std::ssize(values);
    if (cutoff != nullptr) values.push_back(cutoff->position);
    rows = project(rows, values);
    if (narrow) rows = pruneColumns(rows, scalars, Joins::Narrow);
    for (std::size_t i = 0; i < path.equal.size(); ++i) op.keys.push_back({rows->columns[i]});
    if (op.range == Index::Range::Position)
      op.order = {scalars.groupingKey(rows->columns[path.equal.size()])};
    const Columns columns(rows->columns.begin(), rows->columns.begin() + width);
    if (cutoff == nullptr && !path.horizon) return makePlan(std::move(op), {rows}, columns);
    const Cutoff own{scalars.reference(cutoff != nullptr ? rows->columns.back() : columns[path.equal.size()]),
                     cutoff != nullptr ? cutoff->bound : path.horizon.value()};
    return makePlan(std::move(op), {withinCutoff(rows, own, horizon(), columns, scalars), horizon()},
                    columns);
  }

  const PlanPtr& horizon() { return horizon_ ? horizon_ : horizon_ = makeHorizon(scalars); }

  Catalog& catalog_;
  std::unordered_map<const Plan*, Traits> traits_;
  std::unordered_map<const Plan*, Cutoff> cutoffs_;
  std::unordered_map<const Plan*, std::vector<Path>> paths_;
  std::unordered_map<const Plan*, Columns> domains_;
  PlanPtr horizon_;
};

}  // namespace

PlanPtr addIndexes(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  Indexer indexer(plan, scalars, catalog);
  for (const Plan* node : nodesOf(plan)) indexer.planLookups(*node);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return indexer.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra
