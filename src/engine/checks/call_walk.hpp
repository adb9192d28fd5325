// Follows a query into all the functions that it may call: by name, through an operator or an aggregate, for
// a default argument, or as a cast to json. What they may do is for a subclass to judge.
#pragma once

#include "engine/checks/text_body.hpp"

namespace kept::engine {

class CallWalk {
 public:
  virtual ~CallWalk() = default;

  void expression(Node* node);  // without its children
  void parsedBody(const Node* body);

 protected:
  void textBody(const TextBody& body);

 private:
  // It goes on into the function's body, if at all, under the role and settings that apply there.
  virtual void usersFunction(Oid function) = 0;
  virtual void judge(Node* node) = 0;
  virtual void judgeNamedRelation(Oid relation) = 0;
  virtual void judgeNamedCall(const TextBody::Call& /*call*/, const TextBody& /*body*/) {}
  virtual void judgeBuiltIn(Oid /*function*/, Node* /*node*/) {}
  virtual void judgePrinted(Oid /*type*/) {}

  void printedTypes(Node* node);
  void namedCall(const TextBody::Call& call, const TextBody& body);
  void impliedCalls(Oid function);
};

}  // namespace kept::engine
