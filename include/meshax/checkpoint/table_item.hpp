#pragma once

// Lets a checkpoint_item name embedding tables and collections.

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include <meshax/checkpoint/collection_item.hpp>
#include <meshax/checkpoint/collection_ports.hpp>
#include <meshax/checkpoint/typed_table_port.hpp>
#include <meshax/runtime/per_device.hpp>

namespace meshax::detail {

MESHAX_INLINE item_state table_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                                    const std::function<table_ports()>& ports);

/// Returns a function that finds `values` wherever they have moved to.
template <class T>
auto values_finder(const per_device<T>& values, const std::string& name) {
  return [variable = following_ref<per_device<T>>(values, access::trail(values)), devices = access::devices(values),
          name]() -> per_device<T>& {
    const per_device<T>* found = variable.get();
    require(found != nullptr && access::devices(*found) == devices, "the tables or rings of ", in_quotes(name),
            " have been destroyed, moved from or put on other devices since their checkpoint item was made");
    // An item of constant tables cannot restore, so nothing writes through this.
    return const_cast<per_device<T>&>(*found);
  };
}

template <class Held>
struct item_maker<per_device<Held>> {
  static constexpr bool exists = true;

  template <class Tables, class Ring>
  static item_state make(std::string name, Tables& tables, const per_device<Ring>& rings) {
    require(access::devices(tables) == access::devices(rings), "the tables and the rings of ", in_quotes(name),
            " were built on different devices");
    const auto ring_at = [find = values_finder(rings, name)](int id) -> const Ring& { return find()[id]; };
    return from_getters(std::move(name), tables, std::identity{}, ring_at);
  }

  template <class Tables, class Ring>
  static item_state make(std::string, Tables&, per_device<Ring>&&) = delete;  // Name the rings first.

  template <class Holder, std::invocable<Held&> TableOf, std::invocable<Held&> RingOf>
  static item_state make(std::string name, Holder& holder, TableOf table_of, RingOf ring_of) {
    const auto ring_at = [find = values_finder(holder, name), ring_of](int id) -> auto& {
      return std::invoke(ring_of, find()[id]);
    };
    return from_getters(std::move(name), holder, table_of, ring_at);
  }

  template <class Tables>
  static item_state make(std::string name, Tables& collections, std::optional<rows_alone_tag> alone = {}) {
    return make(std::move(name), collections, std::identity{}, alone);
  }

  template <class Holder, std::invocable<Held&> CollectionOf>
  static item_state make([[maybe_unused]] std::string name, [[maybe_unused]] Holder& holder,
                         [[maybe_unused]] CollectionOf collection_of,
                         [[maybe_unused]] std::optional<rows_alone_tag> alone = {}) {
    constexpr bool collection = table_collection<std::remove_cvref_t<std::invoke_result_t<CollectionOf&, Held&>>>;
    static_assert(collection,
                  "meshax: a checkpoint needs a table's rings to know where its keys live: {name, tables, rings}");
    if constexpr (collection) {
      const std::shared_ptr<cluster> devices = devices_of(holder, name);
      const auto find = values_finder(holder, name);
      return collection_item(std::move(name), devices, !std::is_const_v<Holder>, [find, devices, collection_of, alone] {
        std::vector<collected_table> all;
        for (int i = 0; i < devices->local_size(); ++i)
          collect_tables(std::invoke(collection_of, find()[devices->first_local() + i]), devices->local(i),
                         alone.has_value(), all);
        return all;
      });
    } else {
      return {};
    }
  }

 private:
  static std::shared_ptr<cluster> devices_of(const per_device<Held>& holder, const std::string& name) {
    require(access::devices(holder) != nullptr, "the tables of ", in_quotes(name), " were moved from");
    return access::devices(holder);
  }

  template <class Holder, class TableOf, class RingAt>
  static item_state from_getters(std::string name, Holder& holder, TableOf table_of, RingAt ring_at) {
    const std::shared_ptr<cluster> devices = devices_of(holder, name);
    const auto find = values_finder(holder, name);
    return table_item(std::move(name), devices, !std::is_const_v<Holder>, [find, devices, table_of, ring_at] {
      per_device<Held>& values = find();
      using port = typed_table_port<std::remove_reference_t<std::invoke_result_t<const TableOf&, Held&>>,
                                    std::remove_cvref_t<decltype(ring_at(0))>>;
      table_ports ports;
      for (int i = 0; i < devices->local_size(); ++i) {
        const int id = devices->first_local() + i;
        ports.push_back(std::make_shared<port>(std::invoke(table_of, values[id]), ring_at(id), devices->local(i)));
      }
      return ports;
    });
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_item.ipp>
#endif
