// Looking rows up changes none: ΔI = ΔX. The indexes are brought up to date before any rule above reads them.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class IndexedOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    for (std::size_t i = 1; i < plan.inputs.size(); ++i) batch.changeOf(*plan.inputs[i]);
    return batch.changeOf(*plan.input());
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    std::string ways;
    for (const Indexed::Path& path : plan.as<Indexed>()->paths) {
      const std::string means = path.hasOwnIndex()                         ? "in an index of the view's own"
                                : path.means == Indexed::Path::Means::None ? "by reading every row"
                                : path.index.empty() || !path.state_columns.empty() ? "in the state below"
                                                                                    : "in " + path.index;
      ways +=
          (ways.empty() ? "by " : "; by ") + words.columnsIn(concat(path.equal, path.range)) + ' ' + means;
    }
    return {"Lookup", ways};
  }
};

const Registration<IndexedOperator, Indexed> kIndexedOperator;

}  // namespace
}  // namespace kept::delta
