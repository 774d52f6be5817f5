#pragma once

#include <meshax/lookup/cpu/scatter_rows.hpp>
#include <meshax/lookup/lookup_pipeline.hpp>
#include <meshax/primitives/move_rows.hpp>

namespace meshax::detail {

/// The calls of a leg whose functor is a table's. The table finds all the keys at once, and each tick is one gather.
/// The rows that the device serves to itself go from the table straight to the output.
template <class Leg>
class table_server {
  using platform_type = typename Leg::platform_type;

 public:
  table_server(const Leg& one, const row_scatter& scatter) : one_(one), scatter_(scatter) {
    using ring_type = typename Leg::ring_type;
    reader().template accept<typename ring_type::key_type, typename ring_type::value_type>(one.on.width());
  }

  lookup_calls calls() const {
    lookup_calls all{.serve = *this, .announce = *this, .locate = *this};
    // A CPU pools from a compact copy, which takes fewer pages.
    if constexpr (!platform_type::on_host || !Leg::pooled) all.serve_own = *this;
    return all;
  }

  /// Where a GPU's last kernel finds them.
  row_detour own_rows() const { return {own(), rows_from(0)}; }

  void operator()() const { reader().expect_batch(); }

  void operator()(const arrived_keys& keys, bool afresh) const {
    const traced span(afresh ? one_.state().device->tracing() : nullptr, "find keys");
    reader().rows_of(arrived_ = keys, afresh);
  }

  void operator()(interval arrivals, const std::byte* /*keys*/, std::byte* rows) const {
    const ring_state& ring = one_.state();
    const traced span(ring.device->tracing(), "serve keys");
    move_rows<platform_type>(*ring.device->backend(),
                             {{rows, ring.row_bytes}, rows_from(arrivals.start), arrivals.size(), ring.row_bytes});
  }

  void operator()([[maybe_unused]] interval own_keys) const {
    if constexpr (platform_type::on_host) {
      const traced span(one_.state().device->tracing(), "serve keys");
      scatter_.from_table(own_keys, rows_from(own_keys.start - own().start));
    }
  }

 private:
  const auto& reader() const { return one_.rest.first.function; }
  interval own() const { return one_.routing().wanted[one_.state().group.me]; }

  /// Another leg may have grown the table or moved its entries since the last call.
  picked_rows<const std::byte> rows_from(index_t arrival) const {
    picked_rows<const std::byte> rows = reader().rows_of(arrived_, /*afresh=*/false);
    rows.picks += arrival;
    return rows;
  }

  const Leg& one_;
  const row_scatter& scatter_;
  mutable arrived_keys arrived_;
};

}  // namespace meshax::detail
