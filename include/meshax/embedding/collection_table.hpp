#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/table_facts.hpp>
#include <meshax/embedding/collection_config.hpp>
#include <meshax/embedding/embedding_table.hpp>

namespace meshax {
namespace detail {

/// One device's part of a collection's table. Checkpoints reach it as `access::state(collection.tables()[t])`.
///
/// A key lives at position `owner(key)` of `shards`, and this device is at `position`. Both are 1 and 0 for a
/// replicated table. The devices of the mesh that share a position hold the same keys and rows.
template <class Key, class T, class Platform, class Optimizer>
struct table_part {
  table_config config;  // with its placement chosen, and its seed mixed with its name
  int shards;
  int position;

  /// Without declared rows. It has the optimiser and the count of steps.
  std::optional<embedding_table<Key, T, Platform, Optimizer>> hashed;

  /// With declared rows: dense arrays of `local_rows()` rows, of `config.width` T and of `state_width()` floats. Row r
  /// has the id `spread().id_at(r, position)`. They are apart, so that a lookup reads no state.
  buffer rows;
  buffer state;
  Optimizer optimizer;
  std::int64_t steps = 0;
  bool steps_lost = false;  // by a restore from a folder that lacks them
  bool half_stepped = false;
  restore_mark restored{};

  row_spread spread() const { return {static_cast<std::uint32_t>(shards)}; }
  index_t local_rows() const { return spread().local_rows(config.rows); }
  index_t state_width() const { return state_width_of<Optimizer>(config.width); }
  int owner(Key key) const { return static_cast<int>(owner_of(key, config.rows != 0, spread())); }

  /// Gives every declared row, and its state, the values that it starts with.
  void initialise() {
    device_backend& backend = *rows.backend();
    const float start = initial_state(optimizer);
    if (config.options.initial_range == 0 && start == 0) {
      for (const buffer* each : {&rows, &state}) backend.fill(each->data(), 0, each->bytes());
      return;
    }
    const record_initialiser<T> row{{config.width}, config.options.seed, config.options.initial_range, start};
    for_each_row<Platform>(backend, local_rows(), config.width,
                           initialise_rows_step<T>{row, rows.as<T>(), state.as<float>(), state_width(), spread(),
                                                   static_cast<std::uint32_t>(position)});
  }
};

}  // namespace detail

/// One device's part of a table of an embedding_collection. Call it on that device's thread.
template <ring_key Key, embedding_element T, platform Platform, sparse_optimizer Optimizer>
class collection_table {
 public:
  /// With the placement that was chosen, and the seed that the name gives.
  const table_config& config() const { return state_.config; }

  /// The settings may change between steps. Every device must make the same change.
  Optimizer& optimizer() { return state_.hashed ? state_.hashed->optimizer() : state_.optimizer; }
  const Optimizer& optimizer() const { return state_.hashed ? state_.hashed->optimizer() : state_.optimizer; }

  /// The calls of `backward` so far, on which Adam's bias correction depends.
  std::int64_t steps() const { return state_.hashed ? state_.hashed->steps() : state_.steps; }
  void set_steps(std::int64_t steps) {
    if (state_.hashed) return state_.hashed->set_steps(steps);
    detail::require(steps >= 0, "collection_table::set_steps: the count is ", steps, "; it cannot be negative");
    state_.steps = steps;
    state_.steps_lost = false;
    state_.half_stepped = false;
  }

  /// The keys on this device. It may block.
  index_t size() const {
    if (state_.hashed) return state_.hashed->size();
    const index_t last = state_.local_rows() - 1;
    return last + (state_.spread().id_at(static_cast<std::uint32_t>(last), state_.position) < config().rows ? 1 : 0);
  }

  /// Of keys, rows, state and index on this device.
  std::size_t memory_bytes() const {
    return state_.hashed ? state_.hashed->memory_bytes() : state_.rows.bytes() + state_.state.bytes();
  }

  /// How many keys this device has evicted so far.
  std::uint64_t evicted() const { return state_.hashed ? state_.hashed->evicted() : 0; }

  /// Of this device's part of a hashed table, and zeros for one with declared rows. Blocks.
  table_statistics statistics() const { return state_.hashed ? state_.hashed->statistics() : table_statistics{}; }

  /// As an embedding_table's.
  std::vector<Key> take_evicted() {
    if (state_.hashed) return state_.hashed->take_evicted();
    detail::fail("take_evicted: table \"", config().name, "\" declares its rows, so it evicts none");
  }

  /// Sets rows from host memory, such as pretrained ones. Every device gives the same, and keeps those that it owns. Of
  /// a repeated key, the last row wins. Blocks.
  void assign(std::span<const Key> keys, view<const T, 2> rows) {
    device_->require_own("the embedding collection");
    const index_t width = config().width;
    detail::require(rows.extent(0) == std::ssize(keys) && rows.extent(1) == width,
                    "collection_table::assign: the shape of the rows is ", detail::shape_of(rows), ", but ",
                    keys.size(), " keys of table \"", config().name, "\" need ", detail::make_dims(keys.size(), width));
    std::vector<Key> own;
    std::vector<T> values;
    for (const index_t i : last_of_own(keys)) {
      own.push_back(keys[i]);
      values.insert(values.end(), &rows(i, 0), &rows(i, 0) + width);
    }
    const index_t count = std::ssize(own);
    const detail::buffer given = uploaded(values);
    if (state_.hashed) {
      const detail::buffer listed = uploaded(own);
      return state_.hashed->assign(view<const Key, 1>(listed.as<Key>(), count),
                                   view<const T, 2>(given.as<T>(), count, width));
    }
    if (count != 0) state_.restored.assigned = true;
    std::vector<detail::id_index> entries(own.size());
    for (index_t i = 0; i < count; ++i) entries[i] = state_.spread().local(static_cast<std::uint32_t>(own[i]));
    const detail::buffer listed = uploaded(entries);
    const index_t bytes = width * index_t{sizeof(T)};
    detail::move_rows<Platform>(
        *device_->backend(),
        {{state_.rows.data(), bytes, listed.as<detail::id_index>()}, {given.data(), bytes}, count, bytes});
  }

 private:
  friend detail::access;
  friend detail::table_set<Key, T, Platform, Optimizer>;

  collection_table(const detail::device_state& on, const table_config& given, int shards, int position,
                   const Optimizer& settings)
      : device_(&on.context),
        state_{
            given,   shards, position, {}, detail::buffer(on.context.backend()), detail::buffer(on.context.backend()),
            settings} {
    if (given.rows == 0) {
      state_.hashed.emplace(
          detail::access::make<embedding_table<Key, T, Platform, Optimizer>>(on, given.width, settings, given.options));
      return;
    }
    detail::check_summand<Platform, T>();
    detail::rule_at(settings, 1);
    const std::size_t row_bytes = detail::byte_size(detail::make_dims(state_.local_rows(), given.width), sizeof(T));
    const std::size_t state_bytes =
        detail::byte_size(detail::make_dims(state_.local_rows(), state_.state_width()), sizeof(float));
    detail::require(given.options.max_bytes == 0 || row_bytes + state_bytes <= given.options.max_bytes,
                    "make_embedding_collection: the declared rows of table \"", given.name, "\" take ",
                    row_bytes + state_bytes, " bytes on a device, but max_bytes is ", given.options.max_bytes);
    state_.rows = detail::buffer(on.context.backend(), row_bytes);
    state_.state = detail::buffer(on.context.backend(), state_bytes);
    state_.initialise();
  }

  /// The last position of each key that lives here.
  std::vector<index_t> last_of_own(std::span<const Key> keys) const {
    std::vector<index_t> own;
    for (index_t i = std::ssize(keys); i-- > 0;) {
      detail::require(config().rows == 0 || static_cast<std::uint64_t>(keys[i]) < std::uint64_t(config().rows),
                      "collection_table::assign: id ", keys[i], " is outside the ", config().rows, " rows of table \"",
                      config().name, "\"");
      if (state_.owner(keys[i]) == state_.position) own.push_back(i);
    }
    const auto key_at = [&](index_t i) { return keys[i]; };
    std::ranges::stable_sort(own, {}, key_at);
    own.erase(std::ranges::unique(own, {}, key_at).begin(), own.end());
    return own;
  }

  template <class U>
  detail::buffer uploaded(const std::vector<U>& values) const {
    detail::buffer made(device_->backend(), values.size() * sizeof(U));
    device_->upload(made.data(), detail::as_bytes(values.data()), made.bytes());
    return made;
  }

  detail::device_context* device_;
  detail::table_part<Key, T, Platform, Optimizer> state_;
};

}  // namespace meshax
