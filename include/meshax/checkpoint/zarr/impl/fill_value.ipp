#pragma once

#include <charconv>
#include <limits>

#include <meshax/checkpoint/zarr/fill_value.hpp>

namespace meshax::detail {

std::uint64_t parse_real_fill(const json_field& field, std::size_t bytes, bool brain) {
  double number = std::numeric_limits<double>::quiet_NaN();
  if (field.value().is_number()) {
    number = field.value().get<double>();
  } else if (const std::string& text = field.text(); text == "Infinity" || text == "-Infinity") {
    number = (text == "Infinity" ? 1 : -1) * std::numeric_limits<double>::infinity();
  } else if (text != "NaN") {
    std::uint64_t bits = 0;
    const char* end = text.data() + text.size();
    field.expect(text.starts_with("0x") && text.size() > 2 && text.size() <= 2 + 2 * bytes &&
                     std::from_chars(text.data() + 2, end, bits, 16).ptr == end,
                 "a number, NaN, Infinity, -Infinity or a bit pattern");
    return bits;
  }
  if (bytes == 8) return bit_pattern(number);
  const auto single = static_cast<float>(number);
  if (bytes == 4) return bit_pattern(single);
  return brain ? bit_pattern(bfloat16(single)) : bit_pattern(half(single));
}

std::uint64_t parse_integer_fill(const json_field& field, const data_type& type) {
  const bool is_signed = type.kind == data_type::family::signed_integer;
  const std::uint64_t largest = ~std::uint64_t{0} >> (64 - 8 * type.bytes + (is_signed ? 1 : 0));
  field.expect(field.value().is_number_integer(), "a whole number");
  const auto bits = field.value().get<std::uint64_t>();
  const bool negative = !field.value().is_number_unsigned() && bits != 0;
  field.expect(negative ? is_signed && ~bits <= largest : bits <= largest, concat("within the range of ", type.name));
  return bits;
}

element_bytes_value parse_fill_value(const json_field& field, const data_type& type) {
  using family = data_type::family;
  element_bytes_value fill{};
  std::uint64_t bits = 0;
  if (type.kind == family::complex) {
    const std::vector<json_field> parts = field.elements();
    field.expect(parts.size() == 2, "a real and an imaginary part");
    const std::size_t part_bytes = type.bytes / 2;
    for (std::size_t i = 0; i < 2; ++i) {
      bits = parse_real_fill(parts[i], part_bytes, false);
      std::memcpy(fill.data() + i * part_bytes, &bits, part_bytes);
    }
    return fill;
  }
  if (type.kind == family::boolean) {
    field.expect(field.value().is_boolean(), "true or false");
    bits = field.value().get<bool>() ? 1 : 0;
  } else if (type.kind == family::real || type.kind == family::brain_real) {
    bits = parse_real_fill(field, type.bytes, type.kind == family::brain_real);
  } else {
    bits = parse_integer_fill(field, type);
  }
  std::memcpy(fill.data(), &bits, type.bytes);
  return fill;
}

json zero_fill_value(const data_type& type) {
  if (type.kind == data_type::family::boolean) return false;
  if (type.kind == data_type::family::complex) return json::array({0, 0});
  return 0;
}

}  // namespace meshax::detail
