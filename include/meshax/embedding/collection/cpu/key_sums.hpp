#pragma once

// On a CPU, some columns of the sums of one table's gradients. A hot key may have very many terms, so the error of a
// sum must not grow with their count.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/cpu/row_parts.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax::detail {

/// Where the sums of a table's keys belong.
struct summed_columns {
  const batch_state& batch;
  index_t slot;
  interval keys;  // by number
  float* sums;
  index_t first;
  index_t span;
};

struct sum_scratch {
  explicit sum_scratch(const std::shared_ptr<device_backend>& backend)
      : doubles(backend), samples(backend), tallies(backend) {}

  buffer doubles;
  buffer samples;  // within a tile, of each of its ids
  buffer tallies;
  std::vector<float*> hot;  // the sums of the keys that have a total
  std::vector<float> totals;
};

/// Sums in their places, and in blocks of terms.
template <class Row>
class blocked_sums {
 public:
  blocked_sums(const summed_columns& of, sum_scratch& scratch)
      : scratch_(&scratch),
        key_rows_(of.batch.key_rows.as<key_row>()),
        tallies_(scratch.tallies.reserve<id_index>(of.batch.wanted())),
        sums_(of.sums + of.first),
        span_(of.span) {
    std::fill_n(tallies_ + of.keys.start, of.keys.size(), 0U);
    scratch.hot.clear();
    scratch.totals.clear();
    const piece_layout& pieces = of.batch.host_pieces;
    for (index_t owner = 0; of.first == 0 && owner < pieces.plan.shards_of(of.slot); ++owner) {
      const index_t* places = pieces[piece_layout::wanted_places] + pieces.plan.bin_of(of.slot, owner);
      std::fill(of.sums + places[0], of.sums + places[1], 0.0F);
    }
  }

  [[gnu::always_inline]] void prefetch(id_index key) const { Row::prefetch(sums_ + key_rows_[key].place(), span_); }

  [[gnu::always_inline]] void add(id_index key, const Row& gradient) const {
    float* to = sums_ + key_rows_[key].place();
    Row sum = Row::load(to, span_);
    sum.add(gradient);
    sum.store(to, span_);
    if (++tallies_[key] % block_terms == 0) [[unlikely]]
      carry_block(*scratch_, tallies_[key], to, span_);
  }

  void finish() const {
    for (std::size_t k = 0; k < scratch_->hot.size(); ++k)
      add_scaled(scratch_->hot[k], &scratch_->totals[k * span_], 1.0F, span_);
  }

 private:
  // A key's tally counts its terms in the low bits. The others number its row of `totals` from 1, once it has one.
  static constexpr int count_bits = 6;
  static_assert(block_terms == 1 << count_bits);

  /// After a block of terms, moves their sum to the key's total.
  [[gnu::noinline]] static void carry_block(sum_scratch& scratch, id_index& tally, float* block, index_t span) {
    tally -= id_index{block_terms};
    if (tally == 0) {
      scratch.hot.push_back(block);
      scratch.totals.resize(scratch.hot.size() * span);
      tally = static_cast<id_index>(scratch.hot.size()) << count_bits;
    }
    carry_row(block, &scratch.totals[((tally >> count_bits) - 1) * span], span);
  }

  sum_scratch* scratch_;
  const key_row* key_rows_;
  id_index* tallies_;
  float* sums_;
  index_t span_;
};

/// For a few columns, it costs less to sum in doubles than to count each key's terms.
template <class Row>
class double_sums {
 public:
  static constexpr index_t tile_samples = 32;  // few, so that the next ones' gradients arrive meanwhile

  double_sums(const summed_columns& of, sum_scratch& scratch)
      : of_(&of), scratch_(&scratch), first_key_(of.keys.start) {
    const index_t count = of.keys.size();
    if (count <= few_keys && of.batch.samples >= count) apart_ = count * lanes;
    const index_t doubles = count * lanes + (copies - 1) * apart_;
    sums_ = scratch.doubles.reserve<double>(doubles);
    std::fill_n(sums_, doubles, 0.0);
  }

  [[gnu::always_inline]] void prefetch(id_index /*key*/) const {}

  [[gnu::always_inline]] void add(id_index key, const Row& gradient, index_t copy = 0) const {
    double term[lanes];
    widen(gradient, term);
    add_to(sums_ + copy * apart_ + (key - first_key_) * lanes, term);
  }

  /// Each id has a gradient of its own.
  [[gnu::noinline]] void add_each(const id_index* links, index_t count, const float* gradients, index_t stride) const {
    constexpr index_t ahead = 32;
    const double_sums table = *this;
    const index_t span = of_->span;
    const auto add_id = [&](index_t i, index_t copy) __attribute__((always_inline)) {
      if (links[i] != no_id) [[likely]]
        table.add(links[i], Row::load(gradients + i * stride, span), copy);
    };
    index_t i = 0;
    for (; i + copies + ahead <= count; i += copies) {
      for_each_unrolled(copies, [&](index_t k) __attribute__((always_inline)) {
        Row::prefetch(gradients + (i + k + ahead) * stride, span);
        add_id(i + k, k);
      });
    }
    for (; i < count; ++i) add_id(i, 0);
  }

  /// The end of each bag would cost more than its sums, so one loop takes the ids of a tile of bags. It also fetches
  /// the next tile's gradients, which lie `stride` apart. The list of links has `readable` of them.
  template <class GradientOf>
  [[gnu::always_inline]] void add_bags(const id_index* links, index_t readable, const id_index* offsets, index_t bags,
                                       const float* gradients, index_t stride, const GradientOf& gradient_of) const {
    auto* terms_of = scratch_->samples.reserve<std::uint8_t>(offsets[bags] - offsets[0] + stroke);
    alignas(64) double terms[tile_samples * lanes];
    for (index_t first = 0; first < bags; first += tile_samples) {
      const index_t count = lesser(tile_samples, bags - first);
      const index_t start = offsets[first];
      const index_t ids = offsets[first + count] - start;
      upcoming_rows<Row> later{gradients + lesser(first + count, bags - count) * stride, stride, count, of_->span};
      for (index_t b = 0; b < count; ++b) {
        if (b * ids_a_turn >= ids) later.fetch_one();  // add_tile has turns for the others
        widen(gradient_of(first + b), terms + b * lanes);
        index_t i = offsets[first + b] - start;
        const index_t stop = offsets[first + b + 1] - start;
        do {
          std::memset(terms_of + i, static_cast<int>(b * lanes), stroke);
          i += stroke;
        } while (i < stop);
      }
      add_tile(links + start, ids, lesser(512, readable - start - ids), terms, terms_of, later);
    }
  }

  [[gnu::noinline]] void finish() const {
    for (index_t copy = 1; copy < copies; ++copy) add_scaled(sums_, sums_ + copy * apart_, 1.0, apart_);
    const key_row* key_rows = of_->batch.key_rows.template as<key_row>() + first_key_;
    const double* sums = sums_;
    float* to = of_->sums + of_->first;
    const index_t span = of_->span;
    for (index_t k = 0, count = of_->keys.size(); k < count; ++k) {
      float rounded[lanes];
      for (index_t l = 0; l < lanes; ++l) rounded[l] = static_cast<float>(sums[k * lanes + l]);
      Row row;
      std::memcpy(&row, &rounded[0], sizeof(row));
      row.store(to + key_rows[k].place(), span);
    }
  }

 private:
  static constexpr index_t lanes = sizeof(Row) / sizeof(float);

  // Few keys have several copies of their sums, which take turns, or each addition would wait for the one before.
  static constexpr index_t few_keys = 128;
  static constexpr index_t copies = 4;
  static constexpr index_t ids_a_turn = 2 * copies;  // of add_tile's loop

  [[gnu::always_inline]] static void widen(const Row& row, double* to) {
    float values[lanes];
    std::memcpy(&values[0], &row, sizeof(row));
    for (index_t l = 0; l < lanes; ++l) to[l] = values[l];
  }

  [[gnu::always_inline]] static void add_to(double* to, const double* term) {
    constexpr int together = std::has_single_bit(std::size_t{lanes}) ? lesser(lanes, MESHAX_SIMD_BYTES / 8) : 1;
    for (index_t l = 0; l < lanes; l += together) {
      typename native_vector<double, together>::type sum, more;
      std::memcpy(&sum, to + l, sizeof(sum));
      std::memcpy(&more, term + l, sizeof(more));
      sum += more;
      std::memcpy(to + l, &sum, sizeof(sum));
    }
  }

  [[gnu::noinline]] void add_tile(const id_index* links, index_t count, index_t beyond, const double* terms,
                                  const std::uint8_t* terms_of, upcoming_rows<Row> later) const {
    const index_t first_key = first_key_;
    const auto add_id = [&](index_t i, double* sums) __attribute__((always_inline)) {
      if (const id_index key = links[i]; key != no_id) [[likely]]
        add_to(sums + (key - first_key) * lanes, terms + terms_of[i]);
    };
    double* const sums[copies] = {sums_, sums_ + apart_, sums_ + 2 * apart_, sums_ + 3 * apart_};
    index_t i = 0;
    for (; i + ids_a_turn <= count; i += ids_a_turn) {
      __builtin_prefetch(links + i + beyond);
      later.fetch_one();
      for_each_unrolled(ids_a_turn, [&](index_t k) __attribute__((always_inline)) { add_id(i + k, sums[k % copies]); });
    }
    later.fetch_one();
    for (; i < count; ++i) add_id(i, sums[0]);
  }

  const summed_columns* of_;
  sum_scratch* scratch_;
  index_t first_key_;
  index_t apart_ = 0;  // of the copies
  double* sums_;
};

template <class Row>
inline constexpr bool sums_in_doubles = sizeof(Row) <= 32;

template <class Row>
using key_sums = std::conditional_t<sums_in_doubles<Row>, double_sums<Row>, blocked_sums<Row>>;

}  // namespace meshax::detail
