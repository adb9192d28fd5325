// Memory contexts as C++ objects.
#pragma once

#include <boost/container/pmr/memory_resource.hpp>
#include <cstddef>

#include "pg/fwd.hpp"
#include "pg/scoped.hpp"

namespace kept::pg {

// Owns a memory context, and serves Boost.Container's pmr containers from it. The context hangs
// under TopMemoryContext, so that only the destructor frees it, never a rollback.
class Arena final : public boost::container::pmr::memory_resource, boost::noncopyable {
 public:
  explicit Arena(const char* name);  // a string literal
  ~Arena() override;

  [[nodiscard]] MemoryContextData* context() const { return context_; }
  [[nodiscard]] std::size_t bytes() const;
  // Space that has no header and lasts until a reset. The size is a multiple of 8, as the address then is.
  char* take(std::size_t size);
  void reset();

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* pointer, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override;

  MemoryContextData* context_;
  char* free_ = nullptr;
  std::size_t free_bytes_ = 0;
};

// Makes a context the current one for a scope.
struct InContext : Scoped<MemoryContextData*> {
  explicit InContext(MemoryContextData* context);
  explicit InContext(const Arena& arena) : InContext(arena.context()) {}
};

}  // namespace kept::pg
