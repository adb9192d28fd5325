// The part of a signature that comes from the functions and types behind a query's expressions.
#pragma once

#include <set>

#include "engine/signature/environment.hpp"
#include "engine/signature/signature.hpp"

namespace kept::engine {

class Definitions {
 public:
  explicit Definitions(Signature& into) : signature_(into) {}

  void contents(const void* tree);
  void function(Oid oid);
  void type(Oid type) { waiting_types_.insert(type); }
  void collation(Oid collation) { environment_.collation(collation); }
  // What matters about a type depends on the functions, so the types come last.
  void finish();

 private:
  void textBody(Oid oid);
  void constraints(Oid domain);
  void aggregate(Oid oid);
  void describeType(Oid declared);
  void casts();

  Signature& signature_;
  Environment environment_;
  std::set<Oid> waiting_types_;
  std::set<Oid> types_;
  std::set<Oid> domains_;
  std::set<Oid> functions_;
  bool prints_ = false;  // whether anything could turn an enum value into text, or back
  bool has_text_bodies_ = false;
  bool names_types_ = false;
  bool names_collations_ = false;
};

// PostgreSQL keeps a body's plans past a change to a cast or a type, and a domain's past one to a function.
void forgetCachedPlans();

}  // namespace kept::engine
