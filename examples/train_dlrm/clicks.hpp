#pragma once

// Samples from a file in Criteo's format, or made up.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../common/model_config.hpp"
#include "../common/text.hpp"

namespace example::click_model {

/// Sample after sample: whether it was clicked, its numbers, and its ids for each feature.
class click_log {
 public:
  explicit click_log(model_config config) : config_(std::move(config)) {}

  std::int64_t size() const { return std::ssize(labels_); }
  float label(std::int64_t sample) const { return labels_[sample]; }
  std::span<const float> numbers(std::int64_t sample) const {
    return std::span(numbers_).subspan(sample * config_.dense, config_.dense);
  }
  std::span<const std::int64_t> ids(std::int64_t sample, std::int64_t feature) const {
    const std::int64_t bag = sample * std::ssize(config_.features) + feature;
    return std::span(ids_).subspan(starts_[bag], starts_[bag + 1] - starts_[bag]);
  }

  void add_label(bool clicked) { labels_.push_back(clicked ? 1.0F : 0.0F); }
  /// Counts span many orders of magnitude, so the model sees their logarithms.
  void add_number(double value) {
    numbers_.push_back(static_cast<float>(std::copysign(std::log1p(std::abs(value)), value)));
  }
  /// A table with declared rows refuses other ids, so those wrap round.
  void add_id(const feature_line& feature, std::uint64_t id) {
    const std::int64_t rows = config_.tables[feature.table].rows;
    ids_.push_back(static_cast<std::int64_t>(rows > 0 ? id % rows : id));
  }
  void end_feature() { starts_.push_back(std::ssize(ids_)); }

  std::uint64_t fingerprint() const {
    std::uint64_t hash = 0;
    const auto add = [&](const auto& values, auto scale) {
      for (const auto value : values)
        hash = (hash ^ static_cast<std::uint64_t>(static_cast<std::int64_t>(value * scale))) * 0x100000001b3ULL + 1;
    };
    add(labels_, 1.0F);
    add(numbers_, 256.0F);
    add(ids_, 1);
    add(starts_, 1);
    return hash;
  }

 private:
  model_config config_;
  std::vector<float> labels_;
  std::vector<float> numbers_;
  std::vector<std::int64_t> ids_;
  std::vector<std::int64_t> starts_{0};
};

/// A line has a label of 0 or 1, the numbers, and a field of hexadecimal ids for each feature. Any field but the label
/// may be empty. Tabs separate the fields or, in a file without tabs, semicolons or commas. Blanks, commas or |
/// separate a field's ids. A header, empty rows and lines that start with # are skipped.
class click_reader {
 public:
  click_reader(const std::string& path, const model_config& config) : lines_(path), config_(config), log_(config) {}

  click_log read() && {
    for (bool first = true; lines_.next();) {
      if (unquoted(lines_.line()).starts_with('#')) continue;
      if (first) pick_separator();
      if (!split_fields(lines_.line(), separator_, fields_)) lines_.refuse("a quotation mark is not closed");
      if (std::ranges::all_of(fields_, &std::string_view::empty)) continue;
      check_count();
      std::exchange(first, false) && is_header() ? check_order() : add_sample();
    }
    return std::move(log_);
  }

 private:
  void pick_separator() {
    const auto has = [&](char c) { return lines_.line().find(c) != std::string_view::npos; };
    separator_ = has('\t') ? "\t" : has(';') ? ";" : ",";
  }

  /// A short line may have lost its last, empty fields, or any other field, so it cannot be padded.
  void check_count() {
    const std::size_t count = 1 + config_.dense + config_.features.size();
    while (fields_.size() > count && fields_.back().empty()) fields_.pop_back();
    if (fields_.size() == count) return;
    lines_.refuse(excerpt(lines_.line()) + " has " + std::to_string(fields_.size()) + " fields, not " +
                  std::to_string(count) + ": a label, " + std::to_string(config_.dense) + " numbers and " +
                  std::to_string(config_.features.size()) + " features, with tabs between them" +
                  (fields_.size() < count ? ". An empty field needs its tab, at the end of a line too" : ""));
  }

  /// A header has a name for every column, where a sample has numbers or nothing. pandas names them 0, 1, 2 and so on
  /// by default, which a sample with few fields could be too.
  bool is_header() const {
    const auto is_name = [](std::string_view field) {
      return !field.empty() && (std::isalpha(static_cast<unsigned char>(field[0])) != 0 || field[0] == '_');
    };
    std::size_t numbered = 0;
    while (numbered < fields_.size() && fields_[numbered] == std::to_string(numbered)) ++numbered;
    return (numbered == fields_.size() && numbered >= 8) || std::ranges::all_of(fields_, is_name);
  }

  /// Columns are read by their place, which a header must not contradict.
  void check_order() const {
    const auto expect = [&](const std::string& name, std::int64_t place) {
      const auto found = std::ranges::find(fields_, std::string_view(name));
      if (found == fields_.end() || fields_[place] == name) return;
      lines_.refuse(excerpt(name) + " is column " + std::to_string(found - fields_.begin() + 1) +
                    " of the header, but must be column " + std::to_string(place + 1));
    };
    expect("label", 0);
    for (std::int64_t f = 0; f < std::ssize(config_.features); ++f)
      expect(config_.features[f].name, 1 + config_.dense + f);
  }

  void add_sample() {
    const double label = fields_[0].empty() ? -1 : number_in(0, "0 or 1");
    if (label != 0 && label != 1) refuse_field(0, "0 or 1");
    log_.add_label(label == 1);
    std::size_t field = 1;
    for (std::int64_t i = 0; i < config_.dense; ++i, ++field)
      log_.add_number(fields_[field].empty() ? 0 : number_in(field, "a number such as 1234.5, or empty"));
    for (const feature_line& feature : config_.features) add_ids(field++, feature);
  }

  double number_in(std::size_t field, const char* wanted) const {
    std::string_view text = fields_[field];
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    double value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (problem != std::errc{} || end != text.data() + text.size() || !std::isfinite(value))
      refuse_field(field, wanted);
    return value;
  }

  void add_ids(std::size_t field, const feature_line& feature) {
    constexpr std::string_view between = " ,|";
    std::int64_t count = 0;
    for (std::string_view rest = fields_[field]; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find_first_of(between));
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
      if (word.empty()) continue;
      std::uint64_t id = 0;
      const auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), id, 16);
      if (problem != std::errc{} || end != word.data() + word.size())
        refuse_field(field, "ids of up to 16 hexadecimal digits for " + feature.name + ", or empty");
      if (++count > feature.most_ids)
        refuse_field(field, "at most " + std::to_string(feature.most_ids) + " of " + feature.name + "'s ids");
      log_.add_id(feature, id);
    }
    log_.end_feature();
  }

  [[noreturn]] void refuse_field(std::size_t field, const std::string& wanted) const {
    lines_.refuse((field == 0 ? "the label" : "field " + std::to_string(field + 1)) + " is " + excerpt(fields_[field]) +
                  ", but must be " + wanted);
  }

  line_reader lines_;
  model_config config_;
  click_log log_;
  std::string_view separator_ = "\t";
  std::vector<std::string_view> fields_;
};

/// The chance of a click depends on the first number, on each id's hidden appeal, and on whether the tastes of the
/// first two features agree. A few ids are common, and some fields are empty.
inline click_log synthetic_clicks(const model_config& config, std::int64_t count) {
  std::mt19937_64 random(1);
  const auto uniform = [&] { return std::ldexp(static_cast<double>(random() >> 11), -53); };
  const auto hidden = [](std::uint64_t table, std::uint64_t id, int bit) {
    const std::uint64_t mixed = (id * 1024 + table + 1) * 0x9e3779b97f4a7c15ULL;
    return ((mixed ^ (mixed >> 29)) * 0xd6e8feb86659fd93ULL >> (63 - bit) & 1) != 0 ? 1.0 : -1.0;
  };
  click_log log(config);
  for (std::int64_t sample = 0; sample < count; ++sample) {
    double logit = -1;
    for (std::int64_t i = 0; i < config.dense; ++i) {
      const double value = std::floor(std::exp(4 * uniform())) - 1;
      if (i == 0) logit += (std::log1p(value) - 2) / 4;
      log.add_number(value);
    }
    double agreement = 1;
    for (std::size_t f = 0; f < config.features.size(); ++f) {
      const feature_line& feature = config.features[f];
      const std::int64_t rows = config.tables[feature.table].rows;
      const auto known = static_cast<double>(rows > 0 ? std::min<std::int64_t>(rows, 1000) : 1000);
      const std::uint64_t length = uniform() < 0.1 ? 0 : 1 + random() % feature.most_ids;
      double appeal = 0;
      double taste = 0;
      for (std::uint64_t i = 0; i < length; ++i) {
        const auto id = static_cast<std::uint64_t>(std::pow(known + 1, uniform())) - 1;
        appeal += hidden(feature.table, id, 0) / static_cast<double>(length);
        taste += hidden(feature.table, id, 1) / static_cast<double>(length);
        log.add_id(feature, id);
      }
      log.end_feature();
      logit += 2 * appeal / std::sqrt(static_cast<double>(config.features.size()));
      if (f < 2) agreement *= taste;
    }
    log.add_label(uniform() < 1 / (1 + std::exp(-logit - agreement)));
  }
  return log;
}

}  // namespace example::click_model
