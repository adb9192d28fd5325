// Where a compiled view's rows and states are: the relations of its states, and the index that finds its
// rows.
#pragma once

#include "store/locator.hpp"
#include "store/state/operator_state.hpp"

namespace kept::engine {

class Program;

class Storage {
 public:
  explicit Storage(Program& program) : program_(program) {}

  void addState(const algebra::Plan& node);  // while the program is compiled
  [[nodiscard]] const store::StateLayout& layoutOf(int number) const { return layouts_.at(number); }
  [[nodiscard]] const store::StateRelations& relationsOf(int number) const { return relations_.at(number); }
  [[nodiscard]] std::size_t stateCount() const { return layouts_.size(); }

  // Finds the state relations, and answers whether all are there.
  bool bind();
  void recreate();
  // For a program that is not yet its view's: makes states beside those that are in use.
  void makeSpare();
  [[nodiscard]] const std::vector<Oid>& states() const { return states_; }

  const store::Locator& ensureLocator();  // makes an index if the view has none that serves
  // Values of a row type hash differently once the type has changed, and the index must be made anew.
  bool locatorHashesRows();
  void renewLocator();

 private:
  Program& program_;
  std::vector<store::StateLayout> layouts_;
  int first_state_ = 0;
  std::vector<Oid> states_;
  std::vector<store::StateRelations> relations_;
  std::optional<store::Locator> locator_;
};

}  // namespace kept::engine
