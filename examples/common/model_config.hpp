#pragma once

// Reads the tables and features of a recommender from a file with these lines, in which # starts a comment:
//
//   dense COUNT                  how many numbers a sample has; 13 without this line
//   table NAME ROWS WIDTH        ROWS is a count, or `hashed` for a table that takes any id and grows
//   feature NAME TABLE one       at most one id a sample
//   feature NAME TABLE bag N     up to N ids, summed; `mean` averages them, and `sequence` keeps them side by side

#include <algorithm>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "text.hpp"

namespace example {

enum class feature_kind { one, bag, mean, sequence };

struct table_line {
  std::string name;
  std::int64_t rows = 0;  // zero if it is hashed
  std::int64_t width = 0;
};

struct feature_line {
  std::string name;
  std::int64_t table = 0;  // its place among the tables
  feature_kind kind = feature_kind::one;
  std::int64_t most_ids = 1;
};

struct model_config {
  std::int64_t dense = 13;
  std::vector<table_line> tables;
  std::vector<feature_line> features;
};

class config_reader {
 public:
  explicit config_reader(const std::string& path) : path_(path), lines_(path) {}

  model_config read() {
    bool has_dense = false;
    for_each_line([&] {
      if (words_[0] == "table") {
        add_table();
      } else if (words_[0] == "dense") {
        expect_words(2, "dense COUNT");
        if (std::exchange(has_dense, true)) lines_.refuse("a second line starts with dense");
        config_.dense = number_in(1, "the count", 0, 4096);
      } else if (words_[0] != "feature") {
        lines_.refuse("a line starts with table, feature, dense or #, and not with " + excerpt(words_[0]));
      }
    });
    // A feature may come before its table.
    for_each_line([&] {
      if (words_[0] == "feature") add_feature();
    });
    if (config_.features.empty()) throw std::runtime_error(path_ + " has no feature");
    return config_;
  }

 private:
  template <class F>
  void for_each_line(const F& take) {
    for (lines_.rewind(); lines_.next();) {
      std::istringstream text(std::string(lines_.line().substr(0, lines_.line().find('#'))));
      words_.clear();
      for (std::string word; text >> std::quoted(word);) words_.push_back(word);
      if (!words_.empty()) take();
    }
  }

  void add_table() {
    expect_words(4, "table NAME ROWS WIDTH");
    if (place_of(config_.tables, words_[1])) lines_.refuse("a second table is named " + excerpt(words_[1]));
    const std::int64_t rows = words_[2] == "hashed" ? 0 : number_in(2, "ROWS, unless hashed,", 1, INT32_MAX);
    config_.tables.push_back({words_[1], rows, number_in(3, "the width", 1, 4096)});
  }

  void add_feature() {
    const std::string form = "feature NAME TABLE, and then one, bag N, mean N or sequence N";
    const std::vector<std::string> kinds{"one", "bag", "mean", "sequence"};
    if (words_.size() < 4) expect_words(4, form);
    const auto found = std::ranges::find(kinds, words_[3]);
    if (found == kinds.end()) lines_.refuse(excerpt(words_[3]) + " is no kind of feature; write " + form);
    const auto kind = static_cast<feature_kind>(found - kinds.begin());
    expect_words(kind == feature_kind::one ? 4 : 5, form);
    if (place_of(config_.features, words_[1])) lines_.refuse("a second feature is named " + excerpt(words_[1]));
    const std::optional<std::int64_t> table = place_of(config_.tables, words_[2]);
    if (!table) lines_.refuse("no table is named " + excerpt(words_[2]));
    config_.features.push_back(
        {words_[1], *table, kind, kind == feature_kind::one ? 1 : number_in(4, "the most ids", 1, 4096)});
  }

  void expect_words(std::size_t count, const std::string& form) const {
    if (words_.size() == count) return;
    lines_.refuse("it has " + std::to_string(words_.size()) + " words, not " + std::to_string(count) + "; write " +
                  form);
  }

  std::int64_t number_in(std::size_t word, const std::string& what, std::int64_t least, std::int64_t most) const {
    const std::optional<std::int64_t> number = parse_integer(words_[word]);
    if (!number || *number < least || *number > most) {
      lines_.refuse(what + " must be a number from " + std::to_string(least) + " to " + std::to_string(most) +
                    " in plain digits, not " + excerpt(words_[word]));
    }
    return *number;
  }

  template <class Line>
  static std::optional<std::int64_t> place_of(const std::vector<Line>& all, const std::string& name) {
    const auto found = std::ranges::find(all, name, &Line::name);
    if (found == all.end()) return std::nullopt;
    return found - all.begin();
  }

  std::string path_;
  line_reader lines_;
  std::vector<std::string> words_;
  model_config config_;
};

}  // namespace example
