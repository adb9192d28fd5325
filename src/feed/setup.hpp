// What the server's settings must be, and the commands that make them so.
#pragma once

#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"

namespace kept::feed {

struct SetUpProblem {
  std::string setting;
  std::string problem;
  std::string command;
};

std::vector<SetUpProblem> setUpProblems(catalog::Maintain maintain);
void requireSetUp(catalog::Maintain maintain);

}  // namespace kept::feed
