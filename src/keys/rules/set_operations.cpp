// UNION ALL, INTERSECT and EXCEPT.
#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

Variable variableAt(const Plan& plan, const Inputs& inputs, std::size_t input, std::size_t position) {
  return inputs[input]->columns.at(plan.inputs[input]->columns[position]);
}

bool comparesAlike(const Context& context, const Plan& plan, std::size_t input, std::size_t position) {
  return context.facts.comparesAlike(plan.inputs[input]->columns[position], plan.columns[position]);
}

void addCommonNonNulls(Knowledge& known, const Plan& plan, const Inputs& inputs) {
  std::vector<std::optional<Proof>> proofs(plan.columns.size(), Proof{});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Closure non_null = Closure::ofNonNulls(*inputs[i]);
    for (std::size_t j = 0; j < proofs.size(); ++j) {
      const Variable variable = variableAt(plan, inputs, i, j);
      if (!non_null.contains(variable)) proofs[j].reset();
      if (auto& proof = proofs[j]) extend(*proof, non_null.proofOf({variable}));
    }
  }
  for (std::size_t j = 0; j < proofs.size(); ++j) {
    if (const auto& proof = proofs[j]) known.inferNotNull({}, {known.columns.at(plan.columns[j])}, *proof);
  }
}

}  // namespace

// Each branch is absent from the others' rows, so its keys count once the branch is determined.
Knowledge unionAll(const Context& context, const Plan& plan, const Inputs& inputs) {
  Knowledge known;
  const Variable branch = known.addOpaque(true);
  Variables outputs;
  for (const ColumnId column : plan.columns) outputs.push_back(known.addOpaque(context.isExact(column)));

  Variables rows{branch};
  Alternatives literals(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Knowledge input = *inputs[i];
    dischargeGuards(input, 0);
    input.terms.clear();  // no expression above can name a branch's own columns
    const Extent start = extentOf(known);
    const std::vector<Variable> numbers = known.absorb(input);
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      const Variable source = variableAt(plan, inputs, i, j);
      literals[i].push_back(inputs[i]->variables[source].literals);
      if (comparesAlike(context, plan, i, j)) known.determine({outputs[j]}, {numbers[source]});
    }
    rows.push_back(numbers[inputs[i]->row]);
    pad(known, start, rows.back(), branch);
  }
  known.addKey(rows, {});
  known.predicates.clear();
  for (std::size_t j = 0; j < outputs.size(); ++j) known.columns[plan.columns[j]] = outputs[j];
  addCommonNonNulls(known, plan, inputs);
  addLiterals(context, known, plan.columns, literals, [&](const Variables& tags, const std::string& names) {
    known.determine(tags, {branch}, because({"the constants in " + names + " tell the branches apart"}));
  });
  return known;
}

// Each result row agrees with a left row of its own, and for INTERSECT with a right row of its own.
Knowledge setOperation(const Context& context, const Plan& plan, const Inputs& inputs) {
  const auto& op = *plan.as<algebra::SetOperation>();
  const bool intersect = op.kind == algebra::SetOperation::Kind::Intersect;
  Knowledge known;
  Variables outputs;
  for (std::size_t j = 0; j < plan.columns.size(); ++j) {
    if (!context.facts.groupsByAgreement(op.keys[j])) return opaque(context, plan);
    outputs.push_back(known.addOpaque(context.isExact(plan.columns[j])));
  }
  if (!op.all)
    known.addKey(outputs, because({std::string(intersect ? "INTERSECT" : "EXCEPT") + " removes duplicates"}));

  for (std::size_t i = 0; i < (intersect ? 2U : 1U); ++i) {
    const std::vector<Variable> numbers = known.absorb(*inputs[i]);
    known.addKey({numbers[inputs[i]->row]}, {});
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      const Variable source = numbers[variableAt(plan, inputs, i, j)];
      if (!comparesAlike(context, plan, i, j)) continue;
      known.mirror(outputs[j], source);
      if (i == 0) known.variables[outputs[j]].literals = known.variables[source].literals;
    }
  }
  for (std::size_t j = 0; j < outputs.size(); ++j) known.columns[plan.columns[j]] = outputs[j];
  return known;
}

}  // namespace kept::keys
