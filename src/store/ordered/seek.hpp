// Lets a rule's query read a part of an ordered state, as algebra::Seek describes. SQL could not unpack a
// run.
#pragma once

#include <map>

#include "store/ordered/ordered_state.hpp"

namespace kept::store {

// While it lives, `kept.seek` reads the states that it is given.
class Seeks : boost::noncopyable {
 public:
  class Cursor;

  explicit Seeks(FunctionRef<OrderedState&(int number)> states);
  ~Seeks();

  static Cursor& cursorOf(const void* call_site, int state);

 private:
  FunctionRef<OrderedState&(int)> states_;
  std::map<std::pair<const void*, int>, std::unique_ptr<Cursor>> cursors_;
  pg::Scoped<Seeks*> current_;
};

}  // namespace kept::store
