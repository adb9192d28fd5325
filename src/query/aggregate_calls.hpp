// Which aggregate calls can be kept from their argument's changes alone.
#pragma once

#include "algebra/scalars.hpp"
#include "pg/fwd.hpp"

namespace kept::query {

struct Accumulation {
  enum class Kind { Count, Sum, Average, Variance, Extreme, AnyValue } kind = Kind::Count;
  bool sample = false;  // Variance
  bool root = false;    // Variance: the standard deviation
  Oid order = 0;        // Extreme: the operator by which the result sorts first
  Oid collation = 0;
};

std::optional<Accumulation> accumulationOf(algebra::Expr call);

}  // namespace kept::query
