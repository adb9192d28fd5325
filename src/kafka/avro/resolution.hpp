// Avro's schema resolution, done once for a pair of schemas: how to read what the writer wrote as the
// reader's type. A mismatch becomes an error only for a value that meets it, since a union's branch may never
// be used.
#pragma once

#include "kafka/avro/schema.hpp"

namespace kept::avro {

struct Reading;

struct FieldReading {
  const Reading* value;
  int target;                           // among the reader's fields; -1 for one that is dropped
  std::optional<std::string> preset{};  // the encoded default, for a field that the writer lacks
};

struct Reading {
  const Type* writer;
  const Type* reader;  // a union only if the writer's is one
  std::string mismatch{};
  std::vector<const Reading*> parts{};  // for each of the writer's
  std::vector<FieldReading> fields{};
  std::vector<const std::string*> symbols{};  // the reader's for each of the writer's, or null
};

// It must not outlive the schemas.
class Resolution {
 public:
  Resolution(const Type& writer, const Type& reader) : root_(resolve(writer, reader, 0)) {}
  Resolution(const Resolution&) = delete;
  Resolution& operator=(const Resolution&) = delete;

  [[nodiscard]] const Reading& root() const { return *root_; }

 private:
  const Reading* resolve(const Type& writer, const Type& reader, int depth);
  void resolveFields(Reading& record, int depth);

  std::map<std::pair<const Type*, const Type*>, Reading> readings_;
  const Reading* root_;
};

}  // namespace kept::avro
