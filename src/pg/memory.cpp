#include "pg/memory.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "pg/postgres.hpp"

namespace kept::pg {

Arena::Arena(const char* name)
    : context_(call(AllocSetContextCreateInternal, TopMemoryContext, name, ALLOCSET_DEFAULT_SIZES)) {}

Arena::~Arena() {
  cleanUp([&] { MemoryContextDelete(context_); });
}

std::size_t Arena::bytes() const { return context_->mem_allocated; }

char* Arena::take(std::size_t size) {
  if (free_ == nullptr || free_bytes_ < size) {
    const std::size_t block = std::max(size, std::clamp<std::size_t>(bytes() / 8, 1024, 1 << 20));
    free_ = static_cast<char*>(allocate(block));
    free_bytes_ = block;
  }
  free_bytes_ -= size;
  return std::exchange(free_, free_ + size);
}

void Arena::reset() {
  MemoryContextReset(context_);
  free_ = nullptr;
}

void* Arena::do_allocate(std::size_t bytes, std::size_t /*alignment*/) {
  if (!AllocHugeSizeIsValid(bytes)) throw std::bad_alloc();
  void* pointer = MemoryContextAllocExtended(context_, bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

void Arena::do_deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) { pfree(pointer); }

bool Arena::do_is_equal(const memory_resource& other) const noexcept { return this == &other; }

InContext::InContext(MemoryContextData* context) : Scoped(CurrentMemoryContext, context) {}

}  // namespace kept::pg

// Every pmr container here is given its Arena. An unoptimized build still names this function, which
// is otherwise all that it would need Boost.Container's compiled library for.
namespace boost::container::pmr {
[[gnu::visibility("hidden")]] memory_resource* get_default_resource() noexcept { return nullptr; }
}  // namespace boost::container::pmr
