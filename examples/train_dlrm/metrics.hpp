#pragma once

// How good the model's logits are, for some samples of a log.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "clicks.hpp"

namespace example::click_model {

using sample_list = std::span<const std::int64_t>;

/// The mean cross-entropy.
inline double log_loss(const click_log& log, sample_list samples, const std::vector<float>& logits) {
  double total = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double wrong = log.label(samples[i]) == 1 ? -logits[i] : logits[i];
    total += std::max(wrong, 0.0) + std::log1p(std::exp(-std::abs(wrong)));
  }
  return total / static_cast<double>(samples.size());
}

/// The area under the ROC curve: the chance that a click outranks a sample without one, with ties as halves. There is
/// none unless both occur.
inline std::optional<double> auc(const click_log& log, sample_list samples, const std::vector<float>& logits) {
  std::vector<std::pair<float, bool>> ranked(samples.size());
  for (std::size_t i = 0; i < samples.size(); ++i) ranked[i] = {logits[i], log.label(samples[i]) == 1};
  std::ranges::sort(ranked);
  double clicks = 0;
  double others = 0;
  double wins = 0;
  double others_below = 0;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    if (i > 0 && ranked[i].first != ranked[i - 1].first) others_below = others;
    // Among equal logits, the clicks come last.
    if (ranked[i].second) wins += (others_below + others) / 2;
    (ranked[i].second ? clicks : others) += 1;
  }
  if (clicks == 0 || others == 0) return std::nullopt;
  return wins / (clicks * others);
}

}  // namespace example::click_model
