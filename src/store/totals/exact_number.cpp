#include "store/totals/exact_number.hpp"

#include <cmath>

namespace kept::store {
namespace {

constexpr int kDoubleDigits = 53;
constexpr int kLeastExponent = -1074;  // of a double's last digit

}  // namespace

Term::Term(double finite) {
  constexpr double kScale = std::int64_t{1} << kDoubleDigits;
  digits = static_cast<std::int64_t>(std::frexp(finite, &exponent) * kScale);
  exponent -= kDoubleDigits;
}

Term operator*(const Term& left, const Term& right) {
  Term product;
  product.digits = left.digits * right.digits;
  product.exponent = left.exponent + right.exponent;
  return product;
}

// Half of a term has 54 bits with its sign. Shifted, and added up, that stays within 128.
void ExactSum::add(const Term& term, std::int64_t times) {
  constexpr int kMostShift = 48;
  constexpr int kFirstShift = 40;
  constexpr std::uint32_t kMostTerms = 1U << 24U;
  if (term.digits == 0) return;
  if (terms_ == 0 || terms_ == kMostTerms || term.exponent > low_.exponent + kMostShift) {
    if (terms_ > 0) others_ = value();
    high_.digits = low_.digits = terms_ = 0;
    low_.exponent = term.exponent - kFirstShift;
    high_.exponent = low_.exponent + kDoubleDigits;
  }
  const int shift = term.exponent - low_.exponent;
  if (shift < 0 || (times != 1 && times != -1)) {
    others_ += ExactNumber(term) * ExactNumber(times);
    return;
  }
  const auto digits = term.digits * times;
  high_.digits += digits >> kDoubleDigits << shift;
  low_.digits += (digits & ((std::int64_t{1} << kDoubleDigits) - 1)) << shift;
  ++terms_;
}

ExactNumber ExactSum::value() const {
  ExactNumber total = others_;
  total += ExactNumber(high_);
  return total += ExactNumber(low_);
}

ExactNumber& ExactNumber::operator+=(const ExactNumber& other) {
  if (other.sign() == 0) return *this;
  if (sign() == 0) return *this = other;
  if (other.exponent_ < exponent_) digits_ <<= std::exchange(exponent_, other.exponent_) - other.exponent_;
  digits_ += other.digits_ << (other.exponent_ - exponent_);
  return *this;
}

ExactNumber operator*(const ExactNumber& left, const ExactNumber& right) {
  ExactNumber product;
  product.digits_ = left.digits_ * right.digits_;
  product.exponent_ = left.exponent_ + right.exponent_;
  return product;
}

ExactNumber operator-(ExactNumber left, ExactNumber right) {
  right.digits_ = -right.digits_;
  return left += right;
}

// To the nearest, and a tie to the even one. There are more digits than are kept, and `inexact` says that
// others followed them.
double ExactNumber::rounded(const Integer& digits, int exponent, bool inexact, int precision) {
  const int dropped = std::max(static_cast<int>(msb(digits)) + 1 - precision, kLeastExponent - exponent);
  auto kept = static_cast<std::uint64_t>(digits >> dropped);
  const bool above_half = inexact || static_cast<int>(lsb(digits)) < dropped - 1;
  if (bit_test(digits, dropped - 1) && (above_half || kept % 2 == 1)) ++kept;
  return std::ldexp(static_cast<double>(kept), exponent + dropped);
}

double ExactNumber::over(const ExactNumber& divisor, int precision) const {
  if (sign() == 0) return 0;
  const int shift = static_cast<int>(msb(abs(divisor.digits_))) + 64;
  Integer quotient;
  Integer remainder;
  divide_qr(abs(digits_) << shift, abs(divisor.digits_), quotient, remainder);
  return sign() * divisor.sign() *
         rounded(quotient, exponent_ - divisor.exponent_ - shift, remainder != 0, precision);
}

double ExactNumber::rootOver(const ExactNumber& divisor) const {
  if (sign() == 0) return 0;
  int shift = static_cast<int>(msb(divisor.digits_)) + 128;
  shift += (exponent_ - divisor.exponent_ - shift) % 2 == 0 ? 0 : 1;
  Integer quotient;
  Integer remainder;
  divide_qr(digits_ << shift, divisor.digits_, quotient, remainder);
  // The root of a long number is slow, and only its first digits count.
  const int cut = (static_cast<int>(msb(quotient)) - 126) / 2 * 2;
  const bool inexact = remainder != 0 || static_cast<int>(lsb(quotient)) < cut;
  const Integer root = sqrt(quotient >> cut, remainder);
  return rounded(root, (exponent_ - divisor.exponent_ - shift + cut) / 2, inexact || remainder != 0,
                 kDoubleDigits);
}

// Without trailing zeros, so that a tiny value that has left takes no room.
void ExactNumber::save(Packer& writer) const {
  const int zeros = sign() == 0 ? 0 : static_cast<int>(lsb(abs(digits_)));
  std::vector<unsigned char> bytes;
  export_bits(abs(digits_) >> zeros, std::back_inserter(bytes), 8);
  writer << (sign() < 0) << exponent_ + zeros << std::string(bytes.begin(), bytes.end());
}

void ExactNumber::load(Unpacker& reader) {
  const auto negative = reader.next<bool>();
  reader >> exponent_;
  const auto text = reader.next<std::string>();
  const std::vector<unsigned char> bytes(text.begin(), text.end());
  import_bits(digits_, bytes.begin(), bytes.end(), 8);
  if (negative) digits_ = -digits_;
}

}  // namespace kept::store
