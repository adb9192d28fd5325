// Gives a variable another value for a scope.
#pragma once

#include <boost/core/noncopyable.hpp>
#include <type_traits>
#include <utility>

namespace kept::pg {

template <class Value>
class Scoped : boost::noncopyable {
 public:
  Scoped(Value& variable, std::type_identity_t<Value> value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  ~Scoped() { variable_ = std::move(previous_); }

 private:
  Value& variable_;
  Value previous_;
};

}  // namespace kept::pg
