#include "keys/knowledge.hpp"

#include <algorithm>

namespace kept::keys {
namespace {

Variables renumbered(Variables variables, const std::vector<Variable>& numbers) {
  for (Variable& variable : variables) variable = numbers[variable];
  return variables;
}

Rule renumbered(const Rule& rule, const std::vector<Variable>& numbers) {
  return {renumbered(rule.from, numbers), renumbered(rule.to, numbers), rule.proof,
          renumbered(rule.guard, numbers)};
}

void replaceEvaluationIn(Rule& rule, const Variables& by) {
  const auto rest = std::remove(rule.from.begin(), rule.from.end(), kEvaluation);
  if (rest == rule.from.end()) return;
  rule.from.erase(rest, rule.from.end());
  rule.from.insert(rule.from.end(), by.begin(), by.end());
}

std::vector<Variable> adoptVariables(Knowledge& known, const Knowledge& other) {
  constexpr Variable kUnset = -1;
  std::vector<Variable> numbers(other.variables.size(), kUnset);
  numbers[kEvaluation] = kEvaluation;
  const auto bind = [&](Variable theirs, Variable ours) {
    numbers[other.imageOf(theirs)] = known.imageOf(ours);
    numbers[theirs] = ours;
  };
  for (const auto& [column, theirs] : other.free) {
    bind(theirs, known.variableOf(column, other.imageOf(theirs) == theirs));
  }
  for (Variable theirs = 0; theirs < std::ssize(numbers); ++theirs) {
    if (numbers[theirs] != kUnset) continue;
    const Variable ours = known.addVariable(other.imageOf(theirs) == theirs);
    known.variables[ours].counts_from_one = other.variables[theirs].counts_from_one;
    known.variables[ours].literals = other.variables[theirs].literals;
    bind(theirs, ours);
  }
  return numbers;
}

}  // namespace

Proof because(Reason reason) { return {std::make_shared<const Reason>(std::move(reason))}; }

void extend(Proof& proof, const Proof& more) {
  for (const auto& step : more) {
    const auto same = [&](const auto& known) {
      return known->text == step->text && known->premise == step->premise;
    };
    if (std::none_of(proof.begin(), proof.end(), same)) proof.push_back(step);
  }
}

Knowledge::Knowledge() : variables(1) {
  row = addVariable();
  inferNotNull({}, {row});
}

Variable Knowledge::addVariable(bool exact) {
  const auto value = static_cast<Variable>(variables.size());
  variables.insert(variables.end(), exact ? 1 : 2, {.image = exact ? value : value + 1, .value = value});
  return value;
}

Variable Knowledge::variableOf(ColumnId column, bool exact) {
  if (const auto found = columns.find(column); found != columns.end()) return found->second;
  if (const auto found = free.find(column); found != free.end()) return found->second;
  return free[column] = addVariable(exact);
}

Variable Knowledge::addOpaque(bool exact) {
  const Variable variable = addVariable(exact);
  determine({row, kEvaluation}, {imageOf(variable)});
  return variable;
}

void Knowledge::determine(Variables from, Variables to, Proof proof, Variables guard) {
  dependencies.push_back({std::move(from), std::move(to), std::move(proof), std::move(guard)});
}

void Knowledge::addKey(Variables key, Proof proof, Variables guard) {
  key.push_back(kEvaluation);
  determine(std::move(key), {row}, std::move(proof), std::move(guard));
}

void Knowledge::equate(Variable first, Variable second, const Proof& proof) {
  determine({first}, {second}, proof);
  determine({second}, {first}, proof);
}

void Knowledge::inferNotNull(Variables from, Variables to, Proof proof) {
  non_nulls.push_back({std::move(from), std::move(to), std::move(proof)});
}

void Knowledge::mirror(Variable first, Variable second) {
  equate(first, second);
  inferNotNull({first}, {second});
  inferNotNull({second}, {first});
}

void Knowledge::pairRows(Variable left, Variable right) {
  row = addVariable();
  inferNotNull({}, {row});
  determine({left, right}, {row});
  determine({row}, {left, right});
}

void Knowledge::replaceEvaluation(const Variables& by) {
  for (Rule& rule : dependencies) replaceEvaluationIn(rule, by);
}

std::vector<Variable> Knowledge::absorb(const Knowledge& other, const Variables& evaluation) {
  std::vector<Variable> numbers = adoptVariables(*this, other);
  for (const Rule& rule : other.dependencies) {
    replaceEvaluationIn(dependencies.emplace_back(renumbered(rule, numbers)), evaluation);
  }
  for (const Rule& rule : other.non_nulls) non_nulls.push_back(renumbered(rule, numbers));
  for (const auto& [term, value] : other.terms) {
    terms.emplace(Term{term.first, renumbered(term.second, numbers)},
                  TermValue{numbers[value.variable], value.null_on_nulls});
  }
  for (Predicate predicate : other.predicates) {
    for (auto& read : predicate.reads) read.second = numbers[read.second];
    predicate.holds = numbers[predicate.holds];
    predicates.push_back(std::move(predicate));
  }
  return numbers;
}

}  // namespace kept::keys
