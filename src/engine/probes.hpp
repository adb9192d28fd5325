// The columns by which a circuit's queries look up rows of its sources and states.
#pragma once

#include <set>

#include "delta/circuit.hpp"

namespace kept::engine {

struct Probe {
  const algebra::Plan* target;         // a Scan, or an operator that is stored
  std::vector<std::size_t> positions;  // among its columns

  auto operator<=>(const Probe&) const = default;
};

std::vector<Probe> probesOf(const delta::Circuit& circuit);

}  // namespace kept::engine
