// Sums and products of floats, with no rounding.
#pragma once

#include <boost/multiprecision/cpp_int.hpp>

#include "row/packer.hpp"

namespace kept::store {

class ExactNumber {
 public:
  ExactNumber() = default;
  explicit ExactNumber(double finite);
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

}  // namespace kept::store
