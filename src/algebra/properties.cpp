#include "algebra/properties.hpp"

#include "algebra/build.hpp"

namespace kept::algebra {
namespace {

std::vector<Expr*> placesOf(Exprs& exprs) {
  std::vector<Expr*> places;
  for (Expr& expr : exprs) places.push_back(&expr);
  return places;
}

// The compiler names a node that is missing here. A field that decides a node's rows and is missing here is
// also missing from a view's signature, and a view would keep its old rows when DDL changes that field.
struct Inspector {
  Properties operator()(Scan& op) const {
    return {.parameters = concat<std::int64_t>({op.relation}, {op.attributes.begin(), op.attributes.end()})};
  }
  Properties operator()(Values& op) const {
    Properties own{.parameters = {std::ssize(op.rows)}};
    for (Exprs& row : op.rows) own.expressions = concat(std::move(own.expressions), placesOf(row));
    return own;
  }
  Properties operator()(Filter& op) const { return {placesOf(op.conditions), true}; }
  Properties operator()(Project& op) const { return {placesOf(op.values)}; }
  Properties operator()(Unnest& op) const {
    return {.expressions = {&op.function}, .passes_columns = true, .parameters = {op.ordinality ? 1 : 0}};
  }
  Properties operator()(Clocked& op) const { return {{&op.predicate}, true}; }
  Properties operator()(UnionAll& /*op*/) const { return {}; }
  Properties operator()(SetOperation& /*op*/) const { return {}; }
  Properties operator()(Join& op) const {
    return {.expressions = concat(placesOf(op.conditions), placesOf(op.match_conditions)),
            .parameters = {static_cast<int>(op.kind)}};
  }
  Properties operator()(Aggregate& op) const {
    return {placesOf(op.calls), false, true, op.keys, {}, {op.scalar ? 1 : 0}};
  }
  Properties operator()(Window& op) const {
    return {concat({&op.frame}, placesOf(op.calls)),
            true,
            true,
            op.partition,
            concat(op.order, op.presort),
            {std::ssize(op.order)}};
  }
  Properties operator()(TopK& op) const {
    return {{}, true, true, op.partition, op.order, {op.limit.value_or(-1), op.offset, op.with_ties ? 1 : 0}};
  }
  Properties operator()(WorkTable& op) const { return {.stateful = true, .groups = op.keys}; }
  Properties operator()(Recursion& op) const { return {.parameters = {op.all ? 1 : 0}}; }
  Properties operator()(Ordered& op) const { return {{}, true, true, op.groups, op.order}; }
  Properties operator()(Index& op) const { return {{}, true, true, op.keys, {}, {op.primary_key}}; }
  Properties operator()(Indexed& /*op*/) const { return {{}, true}; }
  Properties operator()(Opaque& op) const {
    return {.stateful = true, .parameters = {op.outputs.begin(), op.outputs.end()}};
  }
  Properties operator()(Copy& /*op*/) const { return {{}, true, true}; }
  Properties operator()(OldRowMap& op) const { return {{}, true, true, op.key}; }
  Properties operator()(Stored& /*op*/) const { return {}; }
  Properties operator()(Argument& /*op*/) const { return {}; }
};

}  // namespace

// Only the owner of a plan may write through `expressions`.
Properties propertiesOf(const Plan& plan) { return std::visit(Inspector(), const_cast<Plan&>(plan).op); }

}  // namespace kept::algebra
