// An answer that holds until the catalog changes.
#pragma once

#include <cstdint>
#include <optional>

#include "algebra/function_ref.hpp"

namespace kept::pg {

// Moves with every invalidation message. Nothing in a transaction that has written, whose own come later.
std::optional<std::uint64_t> catalogEdition();

template <class Question, class Answer>
class Remembered {
 public:
  Answer to(const Question& question, FunctionRef<Answer()> find) {
    const std::optional<std::uint64_t> edition = catalogEdition();
    if (edition && edition == edition_ && question == question_) return answer_;
    answer_ = find();
    question_ = question;
    edition_ = edition;
    return answer_;
  }

 private:
  std::optional<std::uint64_t> edition_;
  Question question_{};
  Answer answer_{};
};

}  // namespace kept::pg
