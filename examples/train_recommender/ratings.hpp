#pragma once

// Ratings from a MovieLens file, or made up.

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "../common/text.hpp"

namespace example::recommender {

struct rating {
  std::int64_t user;
  std::int64_t item;
  float value;
};

/// Reads userId, movieId and rating: by name under a header, and otherwise from the first three columns. Fields may be
/// quoted, and separated by commas, semicolons, tabs or "::". Blank rows, and a title above the header, are skipped.
class ratings_reader {
 public:
  explicit ratings_reader(const std::string& path) : lines_(path) {}

  std::vector<rating> read() {
    if (!find_header()) lines_.rewind();
    std::vector<rating> ratings;
    while (lines_.next()) {
      if (field_count_ == 0) pick_separator();
      split_fields(lines_.line(), separator_, fields_);
      if (std::ranges::all_of(fields_, &std::string_view::empty)) continue;
      if (field_count_ == 0) field_count_ = std::max(fields_.size(), names.size());
      // A field too many is what a decimal comma looks like.
      while (fields_.size() > field_count_ && fields_.back().empty()) fields_.pop_back();
      if (fields_.size() != field_count_) {
        lines_.refuse(excerpt(lines_.line()) + " has " + std::to_string(fields_.size()) + " fields, not " +
                      std::to_string(field_count_) + "; a row has userId, movieId and rating");
      }
      ratings.push_back({id_in(0), id_in(1), value_in(2)});
    }
    return ratings;
  }

 private:
  static constexpr std::array<std::string_view, 3> names{"userId", "movieId", "rating"};
  static constexpr int most_lines_to_header = 20;

  void pick_separator() {
    for (const std::string_view candidate : {"::", "\t", ";", ","}) {
      separator_ = candidate;
      split_fields(lines_.line(), separator_, fields_);
      if (fields_.size() >= names.size()) return;
    }
  }

  /// So that userId, "User ID" and user are one name.
  static std::string letters_of(std::string_view name) {
    std::string letters;
    for (const unsigned char c : name) {
      if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
    }
    if (letters.ends_with("id")) letters.resize(letters.size() - 2);
    return letters == "item" ? "movie" : letters;
  }

  bool find_header() {
    while (lines_.next() && lines_.number() <= most_lines_to_header) {
      pick_separator();
      const auto is_integer = [](std::string_view field) { return parse_integer(field).has_value(); };
      if (std::ranges::count_if(fields_, is_integer) >= 2) return false;
      std::vector<std::string> given(fields_.size());
      std::ranges::transform(fields_, given.begin(), letters_of);
      const auto times = [&](std::string_view name) { return std::ranges::count(given, letters_of(name)); };
      if (std::ranges::count_if(names, times) < 2) continue;
      for (std::size_t c = 0; c < names.size(); ++c) {
        if (times(names[c]) != 1) lines_.refuse("the header must name one column " + std::string(names[c]));
        columns_[c] = std::ranges::find(given, letters_of(names[c])) - given.begin();
      }
      field_count_ = fields_.size();
      return true;
    }
    return false;
  }

  [[noreturn]] void refuse_field(std::size_t c, const std::string& wanted) const {
    lines_.refuse("the " + std::string(names[c]) + ' ' + excerpt(fields_[columns_[c]]) + " is not " + wanted);
  }

  std::int64_t id_in(std::size_t c) const {
    std::string_view text = fields_[columns_[c]];
    if (text.ends_with(".0")) text.remove_suffix(2);  // as pandas writes a column that it took for floats
    const std::optional<std::int64_t> id = parse_integer(text);
    if (!id) refuse_field(c, "a signed 64-bit integer");
    return *id;
  }

  float value_in(std::size_t c) const {
    std::string text(fields_[columns_[c]]);
    if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
    std::ranges::replace(text, ',', '.');
    float value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool in_range = std::abs(value) <= 100;
    if (problem != std::errc{} || end != text.data() + text.size() || !in_range)
      refuse_field(c, "a number from -100 to 100");
    return value;
  }

  line_reader lines_;
  std::string_view separator_ = ",";
  std::vector<std::string_view> fields_;
  std::size_t field_count_ = 0;
  std::array<std::size_t, 3> columns_{0, 1, 2};
};

/// Half stars from biases, four hidden tastes and noise. A few items get most of the ratings.
inline std::vector<rating> synthetic_ratings() {
  std::mt19937_64 random(1);
  const auto between = [&](double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random() >> 11), -53);
  };
  std::vector<std::array<double, 5>> users(600);
  std::vector<std::array<double, 5>> items(1024);
  for (auto* all : {&users, &items}) {
    for (auto& traits : *all) std::ranges::generate(traits, [&] { return between(-0.9, 0.9); });
  }
  std::vector<rating> ratings(100000);
  for (rating& each : ratings) {
    each.user = static_cast<std::int64_t>(random() % users.size());
    each.item = static_cast<std::int64_t>(std::pow(between(0, 1), 2) * static_cast<double>(items.size()));
    double stars = 3 + users[each.user][0] + items[each.item][0] + between(-0.5, 0.5);
    for (std::size_t j = 1; j < 5; ++j) stars += users[each.user][j] * items[each.item][j];
    each.value = static_cast<float>(std::clamp(std::round(2 * stars) / 2, 0.5, 5.0));
  }
  return ratings;
}

}  // namespace example::recommender
