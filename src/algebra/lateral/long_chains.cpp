// Each subquery of a select list is joined to the rows that have all earlier results, so the work for a long
// list nears the square of its length. Such a chain is cut into blocks. Each is computed for the distinct
// values that it reads, and is stored and joined as one.
#include <span>
#include <unordered_set>

#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

class ChainCutter : Builder {
 public:
  ChainCutter(const PlanPtr& root, Scalars& scalars, ChainLimits limits)
      : Builder(scalars), limits_(limits), free_(scalars) {
    for (const Plan* node : nodesOf(root)) {
      if (isLink(*node)) continued_.insert(node->input().get());
    }
  }

  PlanPtr rewrite(const PlanPtr& old, Plans inputs) {
    PlanPtr top = withChangedInputs(old, std::move(inputs));
    if (continued_.contains(old.get())) return top;
    Plans links;
    for (PlanPtr link = top; isLink(*link); link = link->input()) links.insert(links.begin(), link);
    if (links.size() <= limits_.longest || !free_.of(top).empty() || readsWorkTable(top)) return top;

    const PlanPtr& start = links.front()->input();
    PlanPtr rows = start;
    for (std::size_t i = 0; i < links.size(); i += limits_.block)
      rows = withBlock(rows, start, std::span(links).subspan(i, std::min(limits_.block, links.size() - i)));
    return select(rows, top->columns);
  }

 private:
  ColumnSet readBy(const Plan& link) {
    ColumnSet read = reads(link);
    read.merge(ColumnSet(free_.of(link.inputs[1])));
    return read;
  }

  // A correlated subquery that keeps every row.
  bool isLink(const Plan& plan) {
    const auto* op = plan.as<Join>();
    if (op == nullptr || plan.inputs.size() != 2) return false;
    const bool is_scalar = joinsOneRow(plan) || (op->kind == Join::Kind::Left && op->conditions.empty());
    return (op->kind == Join::Kind::Mark || is_scalar) &&
           intersects(readBy(plan), setOf(plan.input()->columns));
  }

  PlanPtr withBlock(PlanPtr rows, const PlanPtr& start, std::span<const PlanPtr> links) {
    ColumnSet read;
    for (const PlanPtr& link : links) read.merge(readBy(*link));
    Columns parameters = rows->columns;
    std::erase_if(parameters, [&](ColumnId column) { return !read.contains(column); });

    const PlanPtr domain =
        domainOf(within(setOf(parameters), setOf(start->columns)) ? start : rows, parameters);
    const ColumnId tag = domain->columns.front();
    PlanPtr block = rename(domain, concat({tag}, parameters));
    for (const PlanPtr& link : links) block = withInputs(*link, {block, link->inputs[1]});
    const Columns results =
        concat<ColumnId>({tag}, {block->columns.begin() + 1 + std::ssize(parameters), block->columns.end()});

    // A left join, though every row has a match: inner ones would be merged, and their rule is quadratic.
    const ColumnId own_tag = columnFor(rows, scalars.image(parameters));
    return join(Join::Kind::Left, {rows, makePlan(Copy{}, {select(block, results)}, results)},
                {scalars.equalAs(scalars.imageKey(own_tag), tag)});
  }

  ChainLimits limits_;
  FreeColumns free_;
  std::unordered_set<const Plan*> continued_;  // by a further link
};

}  // namespace

PlanPtr cutLongChains(const PlanPtr& plan, Scalars& scalars, ChainLimits limits) {
  ChainCutter cutter(plan, scalars, limits);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return cutter.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra
