// Constant rows never change.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class ValuesOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& /*batch*/) override { return nullptr; }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Values", "constant"};
  }
};

const Registration<ValuesOperator, Values> kValuesOperator;

}  // namespace
}  // namespace kept::delta
