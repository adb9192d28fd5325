// A borrowed callable. Unlike std::function it never allocates and has no destructor.
#pragma once

#include <type_traits>
#include <utility>

namespace kept {

template <class Signature>
class FunctionRef;

template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable,
            class = std::enable_if_t<!std::is_same_v<std::remove_cvref_t<Callable>, FunctionRef>>>
  FunctionRef(Callable&& callable)  // NOLINT(google-explicit-constructor)
      : target_(const_cast<void*>(static_cast<const void*>(&callable))),
        invoke_([](void* target, Arguments... arguments) -> Result {
          return (*static_cast<std::remove_reference_t<Callable>*>(target))(
              std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return invoke_(target_, std::forward<Arguments>(arguments)...);
  }

 private:
  void* target_;
  Result (*invoke_)(void*, Arguments...);
};

}  // namespace kept
