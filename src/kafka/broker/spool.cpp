#include "kafka/broker/spool.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "kafka/avro/binary.hpp"

namespace kept::kafka {
namespace {

constexpr std::size_t kSpoolBlock = std::size_t{4} << 20U;

void requireFile(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "could not use a temporary file");
}

// In PostgreSQL's folder for them. With no name, it cannot outlast the process.
std::shared_ptr<std::FILE> makeTemporaryFile() {
  mkdir("base/pgsql_tmp", S_IRWXU);
  char name[] = "base/pgsql_tmp/pgsql_tmp_kafkaXXXXXX";
  const int descriptor = mkstemp(name);
  requireFile(descriptor >= 0);
  unlink(name);
  std::FILE* file = fdopen(descriptor, "w+");
  if (file == nullptr) close(descriptor);
  requireFile(file != nullptr);
  return {file, std::fclose};
}

void visitBlock(std::string_view block, Spool::Visitor visit) {
  for (avro::Input input(block); input.left() > 0;) {
    Spool::Facts facts;
    std::memcpy(&facts, input.take(sizeof facts).data(), sizeof facts);
    const std::string_view key = input.readBytes();
    visit(key, input.readBytes(), facts);
  }
}

}  // namespace

void Spool::add(std::string_view key, std::string_view value, const Facts& facts) {
  recent_.append(reinterpret_cast<const char*>(&facts), sizeof facts);
  avro::writeBytes(recent_, key);
  avro::writeBytes(recent_, value);
  bytes_ += key.size() + value.size();
  ++count_;
  if (recent_.size() >= kSpoolBlock) spill();
}

void Spool::spill() {
  if (!file_) file_ = makeTemporaryFile();
  const std::size_t length = recent_.size();
  requireFile(std::fwrite(&length, sizeof length, 1, file_.get()) == 1 &&
              std::fwrite(recent_.data(), length, 1, file_.get()) == 1 && std::fflush(file_.get()) == 0);
  recent_.clear();
}

void Spool::forEach(Visitor visit) const {
  if (file_) {
    requireFile(std::fseek(file_.get(), 0, SEEK_SET) == 0);
    std::string block;
    for (std::size_t length = 0; std::fread(&length, sizeof length, 1, file_.get()) == 1;) {
      block.resize(length);
      requireFile(std::fread(block.data(), length, 1, file_.get()) == 1);
      visitBlock(block, visit);
    }
    requireFile(std::ferror(file_.get()) == 0);
  }
  visitBlock(recent_, visit);
}

}  // namespace kept::kafka
