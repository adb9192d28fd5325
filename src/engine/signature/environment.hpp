// The part of a signature that lies outside the query's own objects: text search, collations, time zones
// and the owner's name. Each is signed only where the query may use it, so that few views are recomputed.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "engine/signature/signature.hpp"

namespace kept::engine {

class Environment {
 public:
  void node(Node* node);  // without its children
  void builtIn(Oid function);
  void collation(Oid collation) { collations_.insert(collation); }
  void dictionary(Oid dictionary) { dictionaries_.insert(dictionary); }
  void type(Oid type);
  void textBody(const std::set<std::string>& names);
  void role(Oid role) { roles_.insert(role); }

  [[nodiscard]] const std::set<Oid>& collations() const { return collations_; }
  // `prints` says whether any function may turn a value into text, or back.
  void sign(Signature& signature, bool prints);

 private:
  void signTextSearch(Signature& signature);

  std::set<Oid> collations_;
  std::set<Oid> configurations_;
  std::set<Oid> dictionaries_;
  std::set<Oid> roles_;
  bool any_text_search_ = false;  // which configuration or dictionary is not known
  bool has_zoned_times_ = false;
  bool names_zones_ = false;
  bool names_the_user_ = false;
};

// Once, when the server starts, since its processes go on with the data that they first read.
void readTimeZoneData();

}  // namespace kept::engine
