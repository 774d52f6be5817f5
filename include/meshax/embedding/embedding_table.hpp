#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <meshax/core/call_on.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/embedding/embedding_view.hpp>
#include <meshax/embedding/table/restore_mark.hpp>
#include <meshax/embedding/table/table_calls.hpp>
#include <meshax/embedding/table_arguments.hpp>
#include <meshax/embedding/table_functors.hpp>
#include <meshax/embedding/update_step.hpp>
#include <meshax/runtime/with_streams.hpp>

namespace meshax {
namespace detail {

template <class Table>
class hashed_port;
template <class Key, class T, class Platform, class Optimizer>
class table_set;
template <class Key, class T, class Platform, class Optimizer>
class hashed_tables;

inline constexpr std::string_view half_step =
    " may hold part of a step or of a restore, since an error broke one off; restore it from a checkpoint, or call "
    "set_steps on every device to go on with its rows as they are";

}  // namespace detail

/// One device's growing hash table from keys to rows, each with its optimiser state. Made by make_embedding_table.
///
/// Call it on its device's thread. Arrays are blocks, views or containers in that device's memory: keys of shape (n),
/// rows of shape (n, width()), and state of shape (n, state_width()). Calls are ordered on the compute stream, and also
/// on `stream` if one is given. Those that insert wait for a GPU only if the keys might not fit the present capacity.
template <ring_key Key, embedding_element T, platform Platform, sparse_optimizer Optimizer = sgd>
class embedding_table {
 public:
  using key_type = Key;
  using value_type = T;
  using platform_type = Platform;
  using optimizer_type = Optimizer;
  using optional_stream = std::optional<typename Platform::stream>;

  index_t width() const { return layout_.width; }

  /// The floats of optimiser state that a key has.
  index_t state_width() const { return layout_.state_width; }

  /// The number of keys. It may block.
  index_t size() const { return state_.size(); }
  index_t capacity() const { return state_.capacity(); }
  index_t max_size() const { return state_.limits().most; }

  /// What max_bytes caps: keys, rows, state, index and the counts for admission, but not one batch's scratch.
  std::size_t memory_bytes() const { return state_.bytes(); }

  /// How many keys the table has evicted so far.
  std::uint64_t evicted() const { return state_.evicted(); }

  /// Blocks.
  table_statistics statistics() const { return state_.statistics(); }

  /// The keys that were evicted or have expired since the last call, in that order. It needs `list_evicted`.
  std::vector<Key> take_evicted() { return state_.take_evicted(); }

  const table_options& options() const { return options_; }

  /// The settings may change between steps, as in a learning-rate schedule.
  Optimizer& optimizer() { return optimizer_; }
  const Optimizer& optimizer() const { return optimizer_; }

  /// The calls of `update` so far, on which Adam's bias correction depends.
  std::int64_t steps() const { return steps_; }
  void set_steps(std::int64_t steps) {
    detail::require(steps >= 0, "embedding_table::set_steps: the count is ", steps, "; it cannot be negative");
    state_.require_own();
    steps_ = steps;
    steps_lost_ = false;
    half_stepped_ = false;
  }

  void reserve(index_t keys) { state_.reserve(keys); }

  /// Removes every key. The memory and the count of steps stay.
  void clear() {
    state_.clear();
    half_stepped_ = false;
  }

  embedding_view<Key, T> device_view() {
    require_whole();
    return detail::access::make<embedding_view<Key, T>>(state_.next_use(), width());
  }

  /// Copies each key's row. A missing key gives zeros.
  template <viewable Keys, viewable Rows>
  void find(const Keys& keys, detail::into_argument<Rows> rows, optional_stream stream = {}) const {
    const auto arguments = arguments_of("find");
    const auto given = arguments.template keys<const Key>(keys);
    T* out = arguments.template array<T>("rows", rows.target, given.count, width());
    ordered_on(stream, [&] { read_rows(state_.locate(given.first, given.count, cause::lookup), out, given.count); });
  }

  /// Copies each key's row, after creating those that are missing and due for admission.
  template <viewable Keys, viewable Rows>
  void find_or_insert(const Keys& keys, detail::into_argument<Rows> rows, optional_stream stream = {}) {
    const auto arguments = arguments_of("find_or_insert");
    const auto given = arguments.template keys<const Key>(keys);
    T* out = arguments.template array<T>("rows", rows.target, given.count, width());
    ordered_on(stream, [&] { read_rows(admit(given, cause::lookup).entries, out, given.count); });
  }

  /// Writes one flag for each key, a bool or another one-byte type. It does not count as a use.
  template <viewable Keys, viewable Flags>
  void contains(const Keys& keys, detail::into_argument<Flags> flags, optional_stream stream = {}) const {
    using flag = typename detail::view_of<Flags>::value_type;
    static_assert(sizeof(flag) == 1, "meshax: contains writes one byte for each key; give it bool or std::uint8_t");
    const auto arguments = arguments_of("contains");
    const auto given = arguments.template keys<const Key>(keys);
    flag* out = arguments.template array<flag>("flags", flags.target, given.count);
    ordered_on(stream, [&] {
      detail::for_each_item<Platform>(state_.backend(), given.count,
                                      detail::contains_step<Key>{state_.arrays(), given.first, detail::as_bytes(out)});
    });
  }

  /// Sets rows, inserting the keys that are missing, whatever `admit_after` says. The others keep their optimiser
  /// state. Of a repeated key, the last row wins.
  template <viewable Keys, viewable Rows>
  void assign(const Keys& keys, const Rows& rows, optional_stream stream = {}) {
    const auto arguments = arguments_of("assign");
    const auto given = arguments.template keys<const Key>(keys);
    const T* values = arguments.template array<const T>("rows", rows, given.count, width());
    ordered_on(stream, [&] { write_records(given, values, nullptr); });
  }

  /// The same with the optimiser state, as export_entries gives it.
  template <viewable Keys, viewable Rows, viewable State>
  void assign(const Keys& keys, const Rows& rows, const State& state, optional_stream stream = {}) {
    const auto arguments = arguments_of("assign");
    const auto given = arguments.template keys<const Key>(keys);
    const T* values = arguments.template array<const T>("rows", rows, given.count, width());
    const float* moments = arguments.template array<const float>("state", state, given.count, state_width());
    ordered_on(stream, [&] { write_records(given, values, moments); });
  }

  /// Removes keys, and returns how many were there. Blocks.
  template <viewable Keys>
  index_t erase(const Keys& keys, optional_stream stream = {}) {
    const auto arguments = arguments_of("erase");
    const auto given = arguments.template keys<const Key>(keys);
    index_t erased = 0;
    ordered_on(stream, [&] { erased = state_.erase(given.first, given.count); });
    return erased;
  }

  /// Copies as many entries as `keys` has room for, from entry `first` on. Entries are numbered 0 to size() - 1, in an
  /// order that holds until the table gains or loses keys. It may block.
  template <viewable Keys, viewable Rows>
  void export_entries(index_t first, detail::into_argument<Keys> keys, detail::into_argument<Rows> rows,
                      optional_stream stream = {}) const {
    const auto arguments = arguments_of("export_entries");
    const auto given = arguments.template keys<Key>(keys.target);
    T* values = arguments.template array<T>("rows", rows.target, given.count, width());
    ordered_on(stream, [&] { read_records(first, given, values, nullptr); });
  }

  /// The same with the optimiser state.
  template <viewable Keys, viewable Rows, viewable State>
  void export_entries(index_t first, detail::into_argument<Keys> keys, detail::into_argument<Rows> rows,
                      detail::into_argument<State> state, optional_stream stream = {}) const {
    const auto arguments = arguments_of("export_entries");
    const auto given = arguments.template keys<Key>(keys.target);
    T* values = arguments.template array<T>("rows", rows.target, given.count, width());
    float* moments = arguments.template array<float>("state", state.target, given.count, state_width());
    ordered_on(stream, [&] { read_records(first, given, values, moments); });
  }

  /// One step of the optimiser, with a float gradient for each key. A missing key is created first if it is due, and
  /// the gradients of a repeated key are summed. 16-bit rows are rounded stochastically.
  template <viewable Keys, viewable Gradients>
  void update(const Keys& keys, const Gradients& gradients, optional_stream stream = {}) {
    const auto arguments = arguments_of("update");
    const auto given = arguments.template keys<const Key>(keys);
    const float* values = arguments.template array<const float>("gradients", gradients, given.count, width());
    ordered_on(stream, [&] {
      state_.agree_on_step(given.first, given.count);
      update_keys(given, values, /*distinct=*/false, detail::gradient_limit(optimizer_));
      finish_step(given.count);
    });
  }

  /// `find`, `find_or_insert` and `update` as functors for ring_lookup and ring_push. They refer to this table.
  auto finder() const { return on_stream(detail::table_reader<const embedding_table>(*this)); }
  auto inserter() { return on_stream(detail::table_reader<embedding_table>(*this)); }
  auto updater() { return on_stream(detail::table_updater<embedding_table>(*this)); }

 private:
  using cause = detail::arrival_cause;

  friend detail::access;
  template <class Table>
  friend class detail::table_reader;
  friend detail::table_updater<embedding_table>;
  friend detail::table_set<Key, T, Platform, Optimizer>;
  friend detail::hashed_tables<Key, T, Platform, Optimizer>;
  template <class Table>
  friend class detail::hashed_port;

  embedding_table(const detail::device_state& on, index_t row_width, const Optimizer& settings,
                  const table_options& given)
      : layout_(detail::record_layout::of(row_width, sizeof(T), detail::state_width_of<Optimizer>(row_width))),
        optimizer_(settings),
        options_(given),
        state_(on.mesh.devices, on.context, layout_.bytes, given),
        joined_keys_(on.context.backend()),
        joined_sums_(on.context.backend()) {
    detail::check_summand<Platform, T>();
    detail::require_not_negative("table_options::initial_range", given.initial_range);
    detail::check_function<Platform>(state_.backend(), next_rule());
  }

  detail::table_arguments<Platform> arguments_of(std::string_view call) const {
    require_whole();
    return {state_.device(), call};
  }

  void ordered_on([[maybe_unused]] optional_stream stream, detail::function_ref<void()> work) const {
    // Joining a stream that is being captured brings the compute stream into the capture.
    const auto uncaptured = [&] {
      state_.refuse_capture();
      work();
    };
    if constexpr (!Platform::on_host) {
      if (stream && stream->get() != Platform::stream_of(state_.backend()).get())
        return detail::between_joins(
            [&](bool entering) { Platform::join_streams(state_.backend(), *stream, entering); }, uncaptured);
    }
    uncaptured();
  }

  index_t row_bytes() const { return width() * index_t{sizeof(T)}; }
  index_t state_bytes() const { return state_width() * index_t{sizeof(float)}; }
  const detail::segmented_rows& records() const { return state_.entries().column(detail::record_column); }
  void move(const detail::row_move& rows) const { detail::move_rows<Platform>(state_.backend(), rows); }

  detail::key_batch<Key> admit(detail::key_list<const Key> keys, cause why, detail::id_index* entries = nullptr) {
    const detail::record_initialiser<T> initialise{layout_, options_.seed, options_.initial_range,
                                                   detail::initial_state(optimizer_)};
    return state_.admit(keys.first, keys.count, why, initialise, width(), entries);
  }

  void read_rows(const detail::id_index* entries, T* rows, index_t count) const {
    move({{detail::as_bytes(rows), row_bytes()},
          detail::pick_rows<const std::byte>(records(), entries),
          count,
          row_bytes()});
  }

  void write_records(detail::key_list<const Key> keys, const T* rows, const float* state) {
    const detail::key_batch<Key> batch = admit(keys, cause::assignment);
    if (keys.count != 0) restored_.assigned = true;
    if constexpr (!Platform::on_host) state_.scratch().keep_last(batch, keys.count);
    move({detail::pick_rows<std::byte>(records(), batch.entries),
          {detail::as_bytes(rows), row_bytes()},
          keys.count,
          row_bytes()});
    if (state == nullptr) return;
    move({detail::pick_rows<std::byte>(records().from_byte(layout_.state_offset), batch.entries),
          {detail::as_bytes(state), state_bytes()},
          keys.count,
          state_bytes()});
  }

  void read_records(index_t first, detail::key_list<Key> keys, T* rows, float* state) const {
    detail::require(first >= 0 && first <= size() - keys.count, "embedding_table::export_entries: ", keys.count,
                    " entries from number ", first, " on are outside a table of ", size(), " keys");
    for (const auto& run : state_.entries().runs({first, first + keys.count})) {
      const index_t to = run.entries.start - first;
      const index_t count = run.entries.size();
      const std::byte* from = run.columns[detail::record_column];
      state_.backend().copy_bytes(detail::as_bytes(keys.first + to), run.columns[detail::key_column],
                                  count * sizeof(Key));
      move({{detail::as_bytes(rows + to * width()), row_bytes()}, {from, layout_.bytes}, count, row_bytes()});
      if (state == nullptr) continue;
      move({{detail::as_bytes(state + to * state_width()), state_bytes()},
            {from + layout_.state_offset, layout_.bytes},
            count,
            state_bytes()});
    }
  }

  void require_whole() const { detail::require(!half_stepped_, "the embedding table", detail::half_step); }

  std::int64_t known_steps() const {
    detail::require(!steps_lost_,
                    "the embedding table was restored from another tool's folder, which lacks the count of updates "
                    "that its optimiser depends on; call set_steps after the restore");
    return steps_;
  }

  /// The next step's rule. It throws if the settings are wrong.
  auto next_rule() const {
    detail::gradient_limit(optimizer_);
    return detail::rule_at(optimizer_, known_steps() + 1);
  }

  using stepper = detail::row_stepper<Optimizer, Platform::on_host>;

  auto record_update(const Key* keys, const detail::id_index* entries) const {
    return detail::record_update<Key, T, stepper>{layout_, records(),     keys,
                                                  entries, {next_rule()}, detail::fingerprint(options_.seed, steps_)};
  }

  void update_entries(detail::key_list<const Key> keys, const detail::id_index* entries,
                      const detail::id_index* repeats, const float* gradients, float limit) {
    const detail::host_call_scope scope;
    using update_type = decltype(record_update(keys.first, entries));
    const update_type rule = record_update(keys.first, entries);
    half_stepped_ = Platform::on_host;  // An optimiser may throw.
    detail::with_columns(gradients, width(), [&]<int N>(std::integral_constant<int, N>) {
      detail::for_each_row<Platform>(state_.backend(), keys.count, width() / N,
                                     detail::update_step<update_type, N>{rule, repeats, gradients, limit});
    });
    half_stepped_ = false;
  }

  void update_keys(detail::key_list<const Key> keys, const float* gradients, bool distinct, float limit) {
    next_rule();  // before any key is inserted
    const detail::key_batch<Key> batch = admit(keys, cause::update);
    const bool repeats = !distinct && keys.count > 1;
    update_entries(keys, batch.entries, repeats ? state_.scratch().chain_repeats(batch, keys.count) : nullptr,
                   gradients, limit);
  }

  /// The rows have changed, so if expiry throws, the caller must not simply take the step again.
  void finish_step(index_t count) {
    ++steps_;
    half_stepped_ = true;
    state_.finish_step(count);
    half_stepped_ = false;
  }

  detail::record_layout layout_;
  Optimizer optimizer_;
  table_options options_;
  std::int64_t steps_ = 0;
  bool steps_lost_ = false;
  bool half_stepped_ = false;
  detail::restore_mark restored_;
  mutable detail::table_calls<Platform, Key> state_;  // reading uses its scratch, and marks keys as used
  detail::buffer joined_keys_;                        // of several legs of a push
  detail::buffer joined_sums_;
};

/// An empty table on this device, for rows of `width` elements. Not collective.
template <ring_key Key, embedding_element T, device_mesh Mesh, class Optimizer = sgd>
auto make_embedding_table(const device<Mesh>& self, index_t width, const Optimizer& optimizer = {},
                          const table_options& options = {}) {
  if constexpr (detail::check_optimizer<Optimizer>()) {
    return detail::access::make<embedding_table<Key, T, typename Mesh::platform_type, Optimizer>>(
        detail::access::state(self), width, optimizer, options);
  }
}

}  // namespace meshax
