#include "query/row_expressions.hpp"

#include "pg/postgres.hpp"

namespace kept::query {

RowExpressions::RowExpressions(const ColumnTypes& columns, List* conditions, const List* values)
    : context_(pg::call(CreateStandaloneExprContext)),
      condition_(pg::call(ExecInitQual, conditions, nullptr)) {
  for (auto* value : pg::each<Expr>(values)) {
    all_.push_back(values_.size());
    values_.push_back(IsA(value, Var) ? Value{nullptr, pg::as<Var>(value)->varattno - 1}
                                      : Value{pg::call(ExecInitExpr, value, nullptr), 0});
  }
  if (condition_ != nullptr || std::ranges::any_of(values_, &Value::program))
    context_->ecxt_scantuple = pg::call(MakeSingleTupleTableSlot, descriptorOf(columns), &TTSOpsVirtual);
}

bool RowExpressions::compute(Row row, const std::vector<std::size_t>& values, RowBuffer& into) const {
  const auto evaluate = [&] {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto [program, column] = values_[values[i]];
      if (program == nullptr) into.set(i, row.values[column], row.nulls[column]);
      if (program != nullptr) into.values[i] = ExecEvalExprSwitchContext(program, context_, &into.nulls[i]);
    }
    return true;
  };
  ResetExprContext(context_);
  TupleTableSlot* slot = context_->ecxt_scantuple;
  return slot == nullptr ? evaluate() : pg::guard([&] {
    ExecClearTuple(slot);
    std::copy_n(row.values, slot->tts_tupleDescriptor->natts, slot->tts_values);
    std::copy_n(row.nulls, slot->tts_tupleDescriptor->natts, slot->tts_isnull);
    ExecStoreVirtualTuple(slot);
    return ExecQual(condition_, context_) && evaluate();
  });
}

MemoryContextData* RowExpressions::rowMemory() const { return context_->ecxt_per_tuple_memory; }

}  // namespace kept::query
