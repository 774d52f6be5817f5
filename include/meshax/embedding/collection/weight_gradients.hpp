#pragma once

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/primitives/group_reduce.hpp>

namespace meshax::detail {

/// For each id of a bag, the product of its row and its gradient.
template <class T>
struct weight_gradients_step {
  bag_arrays bags;
  batch_floats<const float> gradients;
  const T* rows;
  const float* limits;  // of each slot's gradients
  float* out;

  MESHAX_HOST_DEVICE id_index parts(index_t bag) const {
    const feature_facts& feature = bags.plan.features[bag / bags.samples];
    return feature.weighted ? feature.width : 1;
  }

  template <class Team>
  MESHAX_HOST_DEVICE void operator()(index_t bag, const Team& team) const {
    const index_t f = bag / bags.samples;
    const feature_facts feature = bags.plan.features[f];
    const float scale = feature.kind == feature_kind::mean ? bags.scales[bag] : 1.0F;
    for (index_t i = bags.offsets[bag], stop = bags.offsets[bag + 1]; i < stop; ++i) {
      float total = 0;
      if (feature.weighted && bags.links[i] != no_id) {
        total = dot(team, rows + bags.key_rows[bags.links[i]].place(),
                    bags.row_in(gradients, f, bag - f * bags.samples, i), feature.width, limits[feature.slot]);
      }
      if (team.rank() == 0) out[i] = scale * total;
    }
  }

  template <class Team>
  MESHAX_HOST_DEVICE static float dot(const Team& team, const T* row, const float* gradient, index_t width,
                                      float limit) {
    // A CPU keeps several sums, which it can then vectorise.
    constexpr int apart = std::is_same_v<Team, solo_group> ? 8 : 1;
    float sums[apart] = {};
    index_t j = team.rank();
    for (; j + apart <= width; j += index_t{apart} * team.size()) {
      for (int c = 0; c < apart; ++c) sums[c] += static_cast<float>(row[j + c]) * clipped(gradient[j + c], limit);
    }
    for (; j < width; ++j) sums[0] += static_cast<float>(row[j]) * clipped(gradient[j], limit);
    for (int c = 1; c < apart; ++c) sums[0] += sums[c];
    return reduce_over(team, sums[0], sum_op{});
  }
};

}  // namespace meshax::detail
