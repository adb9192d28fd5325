#include "engine/engine.hpp"

#include "row/row_bag.hpp"
#include "store/ordered/seek.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

delta::ChangePtr Engine::newChange(const algebra::Columns& columns) {
  return std::make_shared<RowBag>(program_.plans.formatOf(columns));
}

delta::State& Engine::state(int number) {
  auto& state = states_[number];
  if (!state)
    state = std::make_unique<store::OperatorState>(program_.storage.layoutOf(number),
                                                   program_.storage.relationsOf(number));
  return *state;
}

store::OrderedState& Engine::orderedState(int number) {
  auto& state = ordered_states_[number];
  if (!state)
    state = std::make_unique<store::OrderedState>(program_.storage.layoutOf(number),
                                                  program_.storage.relationsOf(number));
  return *state;
}

void Engine::run(const delta::Step& step, const delta::Changes& arguments, delta::PlanBuilder build,
                 delta::Sink sink) {
  if (const RowwiseQuery* rowwise = program_.plans.rowwiseQueryOf(step, build))
    return rowwise->run(*arguments.front(), sink);
  const pg::Arena scratch("pg_kept step");  // for a plan that is used once
  const pg::InContext in_scratch(scratch);
  query::Inputs inputs{{}, clock_.now, clock_.before};
  std::vector<std::size_t> sizes;
  for (const delta::ChangePtr& argument : arguments) {
    sizes.push_back(argument->size());
    inputs.arguments.push_back(static_cast<RowBag&>(*argument).asArgument());
  }
  const auto open = [&](int number) -> store::OrderedState& { return orderedState(number); };
  const store::Seeks seeks(open);
  program_.plans.run(step, std::move(inputs), sizes, build, sink);
}

void Engine::seldom(FunctionRef<void()> work) {
  const auto uncounted = program_.plans.doingSeldomWork();
  work();
}

double Engine::estimateRows(delta::PlanBuilder build) {
  const pg::Arena scratch("pg_kept planning");
  const pg::InContext in_scratch(scratch);
  return query::estimatedRows(program_.plans.planOnce(build, {}, query::Workload::Whole).statement);
}

bool Engine::sourceChanged(const algebra::Scan& scan) { return changes_->changed(program_.sourceOf(scan)); }

void Engine::readSourceChange(const algebra::Scan& scan, delta::Sink sink) {
  const Source& source = program_.sourceOf(scan);
  std::vector<int> attributes = scan.attributes;
  if (std::erase(attributes, TableOidAttributeNumber) == 0) return changes_->read(source, attributes, sink);
  // No feed has tableoid, but each change is of one leaf.
  RowBuffer whole(scan.attributes.size());
  Source part = source;
  for (const Leaf& leaf : source.leaves) {
    part.leaves = {leaf};
    changes_->read(part, attributes, [&](delta::Row row, delta::Weight weight) {
      for (std::size_t i = 0, given = 0; i < scan.attributes.size(); ++i) {
        const bool is_oid = scan.attributes[i] == TableOidAttributeNumber;
        whole.set(i, is_oid ? ObjectIdGetDatum(leaf.relation) : row.values[given],
                  !is_oid && row.nulls[given]);
        given += is_oid ? 0 : 1;
      }
      sink(whole.row(), weight);
    });
  }
}

}  // namespace kept::engine
