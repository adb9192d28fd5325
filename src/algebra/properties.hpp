// What the passes, and a view's signature, need to know of any operator.
#pragma once

#include "algebra/plan.hpp"

namespace kept::algebra {

struct Properties {
  std::vector<Expr*> expressions{};
  bool passes_columns = false;  // its columns begin with its first input's
  bool stateful = false;        // maintenance stores its output
  Keys groups{};                // within which it works
  Keys order{};
  std::vector<std::int64_t> parameters{};  // all else that its rows rest on
};

Properties propertiesOf(const Plan& plan);

inline bool isStateful(const Plan& plan) { return propertiesOf(plan).stateful; }
inline Keys groupKeys(const Plan& plan) { return propertiesOf(plan).groups; }

}  // namespace kept::algebra
