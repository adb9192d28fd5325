#include "feed/wal/row_log.hpp"

#include "pg/process/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/fd.h"
}

namespace kept::feed {
namespace {

constexpr std::size_t kFullChunk = std::size_t{256} << 10U;
constexpr std::size_t kSmallestSpill = 1024;
constexpr std::size_t kFullFile = std::size_t{256} << 20U;

std::size_t bytes_in_memory = 0;

}  // namespace

// Only ever appended to. It is removed when the last of its chunks goes.
class RowLog::SpillFile : boost::noncopyable {
 public:
  SpillFile() : file_(pg::call(OpenTemporaryFile, true)) {}
  ~SpillFile() {
    pg::cleanUp([&] { FileClose(file_); });
  }

  static std::shared_ptr<SpillFile> withRoom() {
    static std::weak_ptr<SpillFile> latest;
    std::shared_ptr<SpillFile> file = latest.lock();
    if (!file || file->size_ >= kFullFile) latest = file = std::make_shared<SpillFile>();
    return file;
  }

  std::size_t append(std::string& bytes) {
    const auto length = static_cast<int>(bytes.size());
    check(pg::call(FileWrite, file_, bytes.data(), length, size_, WAIT_EVENT_BUFFILE_WRITE) == length,
          "write");
    return std::exchange(size_, size_ + bytes.size());
  }

  void read(std::size_t offset, std::string& bytes) const {
    const auto length = static_cast<int>(bytes.size());
    check(pg::call(FileRead, file_, bytes.data(), length, offset, WAIT_EVENT_BUFFILE_READ) == length, "read");
  }

 private:
  static void check(bool done, const std::string& action) {
    if (!done)
      pg::raise({ERRCODE_IO_ERROR,
                 "could not " + action + " a temporary file of decoded rows: " + strerror(errno)});
  }

  File file_;
  std::size_t size_ = 0;
};

RowLog::Chunk::~Chunk() { bytes_in_memory -= memory.size(); }

void RowLog::Chunk::spill() {
  std::shared_ptr<SpillFile> target = SpillFile::withRoom();
  offset = target->append(memory);
  file = std::move(target);
  bytes_in_memory -= length;
  std::string().swap(memory);
}

void RowLog::add(const LoggedRow& row, const char* image) {
  if (chunks_.empty() || chunks_.back()->file || chunks_.back()->length >= kFullChunk)
    chunks_.push_back(std::make_shared<Chunk>());
  Chunk& chunk = *chunks_.back();
  chunk.memory.append(reinterpret_cast<const char*>(&row), sizeof(row)).append(image, row.length);
  const std::size_t added = sizeof(row) + row.length;
  chunk.length += added;
  bytes_in_memory += added;
  bytes_ += added;
  ++rows_;
  // Full chunks go first, so that small logs seldom have to.
  const bool full = chunk.length >= kFullChunk;
  if (chunk.length >= kSmallestSpill && bytes_in_memory > backlogBudget() / (full ? 4 : 2)) chunk.spill();
}

void RowLog::forEach(FunctionRef<void(const LoggedRow&)> visit) const {
  std::string buffer;
  for (const auto& chunk : chunks_) {
    pg::checkForInterrupts();
    if (chunk->file) {
      buffer.resize(chunk->length);
      chunk->file->read(chunk->offset, buffer);
    }
    const char* next = chunk->file ? buffer.data() : chunk->memory.data();
    for (const char* end = next + chunk->length; next < end;) {
      const auto& row = *reinterpret_cast<const LoggedRow*>(next);
      visit(row);
      next = row.image() + row.length;
    }
  }
}

}  // namespace kept::feed
