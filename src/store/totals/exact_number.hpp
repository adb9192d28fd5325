// Sums and products of floats, with no rounding.
#pragma once

#include <boost/multiprecision/cpp_int.hpp>

#include "row/packer.hpp"

namespace kept::store {

// A finite double, or the product of two.
struct Term {
  Term() = default;
  explicit Term(double finite);
  friend Term operator*(const Term& left, const Term& right);

  __extension__ __int128 digits = 0;
  int exponent = 0;  // of two
};

class ExactNumber {
 public:
  ExactNumber() = default;
  explicit ExactNumber(const Term& term) : digits_(term.digits), exponent_(term.exponent) {}
  explicit ExactNumber(std::int64_t integer) : digits_(integer) {}

  ExactNumber& operator+=(const ExactNumber& other);
  friend ExactNumber operator*(const ExactNumber& left, const ExactNumber& right);
  friend ExactNumber operator-(ExactNumber left, ExactNumber right);
  [[nodiscard]] int sign() const { return digits_.sign(); }

  // Each is rounded once, to that many binary digits.
  [[nodiscard]] double over(const ExactNumber& divisor, int precision = 53) const;
  [[nodiscard]] double rootOver(const ExactNumber& divisor) const;

  void save(Packer& writer) const;
  void load(Unpacker& reader);

 private:
  using Integer = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<256>,
                                                boost::multiprecision::et_off>;

  static double rounded(const Integer& digits, int exponent, bool inexact, int precision);

  Integer digits_;
  int exponent_ = 0;  // of two
};

// Terms of a like size, which most are, are first added up in machine words.
class ExactSum {
 public:
  void add(const Term& term, std::int64_t times);
  [[nodiscard]] ExactNumber value() const;

  void save(Packer& writer) const { value().save(writer); }
  void load(Unpacker& reader) { others_.load(reader); }

 private:
  ExactNumber others_;
  Term high_;  // the upper digits of those terms
  Term low_;
  std::uint32_t terms_ = 0;
};

}  // namespace kept::store
