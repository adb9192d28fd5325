// kept.memory_limit bounds what one process holds for maintenance. Each kind of buffer has a share,
// and goes to disk beyond it.
#pragma once

#include <cstddef>

namespace kept {

inline int memory_limit_kb = 256 * 1024;

inline std::size_t memoryShare(std::size_t parts) {
  return static_cast<std::size_t>(memory_limit_kb) * 1024 / parts;
}
inline std::size_t changesBudget() { return memoryShare(4); }  // all RowBags together
inline std::size_t sortsBudget() { return memoryShare(4); }    // all RowSorts together
inline std::size_t backlogBudget() { return memoryShare(8); }
inline std::size_t groupsBudget() { return memoryShare(8); }
// What is given to each sort, hash table or tuple store of PostgreSQL's, of which several run at once.
inline int operatorBudgetKb() { return static_cast<int>(memoryShare(32) / 1024); }

}  // namespace kept
