#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include <meshax/checkpoint/zarr/cf_attributes.hpp>
#include <meshax/checkpoint/zarr/fill_value.hpp>

namespace meshax::detail {

/// In Zarr v3, xarray writes a float's `_FillValue` as the base64 of a double.
inline double parse_cf_number(const json_field& field) {
  const bool encoded = field.value().is_string() && field.text().size() == 12 && field.text().back() == '=';
  if (!encoded) return same_bits<double>(parse_real_fill(field, sizeof(double), false));
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < 11; ++i) {
    const std::size_t digit = digits.find(field.text()[i]);
    field.expect(digit != std::string_view::npos, "a number, or a double in base64");
    bits = i < 10 ? bits << 6 | digit : bits << 4 | digit >> 2;
  }
  return same_bits<double>(__builtin_bswap64(bits));
}

/// A list of one number counts as that number.
inline std::vector<double> parse_cf_numbers(const std::optional<json_field>& field, std::size_t most) {
  std::vector<double> numbers;
  if (!field) return numbers;
  field->expect(!field->value().is_array() || field->value().size() <= most,
                concat("a number, or a list of at most ", most));
  for (const json_field& one : field->value().is_array() ? field->elements() : std::vector{*field}) {
    numbers.push_back(parse_cf_number(one));
  }
  return numbers;
}

std::optional<element_conversion> cf_conversion(const json_field& attributes, const data_type& stored,
                                                const std::optional<json_field>& fill) {
  using family = data_type::family;
  if (const std::optional<json_field> sign = attributes.find("_Unsigned")) {
    attributes.check(stored.kind != (sign->value() == "true" ? family::signed_integer : family::unsigned_integer),
                     "the attribute \"_Unsigned\", which changes the meaning of its ", stored.name,
                     ", is not supported; rewrite it with xarray's drop_encoding()");
  }
  element_conversion how{stored};
  for (const double scale : parse_cf_numbers(attributes.find("scale_factor"), 1)) how.scale = scale;
  for (const double offset : parse_cf_numbers(attributes.find("add_offset"), 1)) how.offset = offset;
  if (!how.unpacks() && !holds_reals(stored)) return std::nullopt;
  attributes.check(stored.kind != family::boolean && stored.kind != family::complex,
                   "\"scale_factor\" and \"add_offset\" are not supported for ", stored.name);

  std::vector<double> marks = parse_cf_numbers(fill, 1);
  // Zero is what other tools than xarray leave there, with no thought of missing values.
  if (!how.unpacks()) std::erase(marks, 0.0);
  for (const char* key : {"_FillValue", "missing_value"}) {
    for (const double mark : parse_cf_numbers(attributes.find(key), max_missing_values)) marks.push_back(mark);
  }
  for (double mark : marks) {
    if (std::isnan(mark)) continue;
    if (holds_reals(stored)) {
      std::array<std::byte, sizeof(double)> rounded{};
      auto* wide = reinterpret_cast<std::byte*>(&mark);
      convert_elements({find_data_type<double>()}, wide, stored, rounded.data(), 1);
      convert_elements({stored}, rounded.data(), find_data_type<double>(), wide, 1);
    }
    how.missing.push_back(mark);
  }
  return how.unpacks() || !how.missing.empty() ? std::optional(how) : std::nullopt;
}

}  // namespace meshax::detail
