// A value's position is a float8 that never falls as the value rises, so that numbers and times of any size
// can share one kind of index. Times are in microseconds.
#pragma once

#include <optional>
#include <utility>

#include "pg/fwd.hpp"

struct Const;

namespace kept::query {

// The area of a box, which its index computes, must neither overflow nor underflow.
inline constexpr double kHighestPosition = 1e200;
inline constexpr double kLeastPosition = 1e-100;

bool hasPositions(Oid type);
double positionOf(Datum value, Oid base_type);

// Null unless the expression folds to a constant that has a position.
const Const* constantIn(const void* expression);
std::optional<std::int64_t> integerIn(const void* expression);  // its position, cut to at most 15 digits

Node* makeFloatCall(Oid function, const void* left, const void* right);  // arithmetic on positions

// Of a range or a network, that of one of its ends.
Node* makePosition(const void* value, bool upper = false);
// Those of a comparison's two sides, on one scale.
std::optional<std::pair<Node*, Node*>> positionsOfSides(const void* left, const void* right);
// Whether a position lies between two others, in either order, or this share of their size beyond them.
Node* makeBetween(Node* position, Node* bound, Node* other_bound, double slack = 0);

}  // namespace kept::query
