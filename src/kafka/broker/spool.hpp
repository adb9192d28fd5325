// Messages on their way between a view and a topic, in a temporary file once they are many.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "algebra/function_ref.hpp"

namespace kept::kafka {

class Spool {
 public:
  struct Facts {
    // How many rows have this key and value, before and after. In a topic, `before` is 0 for a tombstone.
    std::int64_t before = 0;
    std::int64_t after = 0;
    std::int64_t timestamp = 0;
    std::int32_t partition = 0;
    std::int32_t ours = 0;  // whether a sink wrote it
  };
  using Visitor = FunctionRef<void(std::string_view key, std::string_view value, const Facts& facts)>;

  void add(std::string_view key, std::string_view value, const Facts& facts);
  void forEach(Visitor visit) const;
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  void spill();

  std::string recent_;
  std::shared_ptr<std::FILE> file_;  // of blocks, each after its length
  std::size_t bytes_ = 0;
  std::size_t count_ = 0;
};

}  // namespace kept::kafka
