// What the server's settings must be, and the commands that make them so.
#pragma once

#include <string>
#include <vector>

namespace kept::feed {

struct SetUpProblem {
  std::string setting;
  std::string problem;
  std::string command;
};

std::vector<SetUpProblem> setUpProblems(bool for_worker);
void requireSetUp(bool for_worker);

}  // namespace kept::feed
