#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/checkpoint/item_stages.hpp>
#include <meshax/checkpoint/restore_array.hpp>

namespace meshax {
namespace detail {

struct item_state {
  std::string name;
  std::shared_ptr<cluster> devices;

  // Each takes the name, and finds the variable as it is now. The second is empty for what is read-only.
  template <class Stages>
  using maker = std::function<std::unique_ptr<Stages>(const std::string&)>;
  maker<item_saver> saver;
  maker<item_restorer> restorer;
};

MESHAX_INLINE item_state array_item(std::string name, const data_type& type, const array_state& state,
                                    const move_trail& trail, bool writable);

/// Specialised, with a static `make`, for what else a checkpoint can hold.
template <class T>
struct item_maker {
  static constexpr bool exists = false;
};

}  // namespace detail

/// A name and what is saved or restored under it. It refers to that variable, so one list can serve a restore and every
/// save. It follows a variable that is moved and then destroyed, as the elements of a growing std::vector are.
///
///     {"w", array}
///     {"users", tables, rings}                        per_device embedding tables, and the rings that route to them
///     {"users", models, &model::table, &model::ring}  the same as members of one per_device value
///     {"layer", collections}                          per_device embedding collections
///     {"layer", models, &model::layer}                the same as a member
///
/// A collection's item may end with `rows_alone`.
class checkpoint_item {
 public:
  template <mesh_array Array>
  checkpoint_item(std::string name, Array&& array)
      : state_(detail::array_item(std::move(name),
                                  detail::data_type_of<typename std::remove_cvref_t<Array>::value_type>(),
                                  detail::access::state(array), detail::access::trail(array),
                                  !std::is_const_v<std::remove_reference_t<Array>> &&
                                      !std::is_const_v<typename std::remove_cvref_t<Array>::element_type>)) {
    static_assert(std::is_lvalue_reference_v<Array>,
                  "meshax: a checkpoint item would outlive a temporary array; name the array first");
  }

  template <class Tables, class... Rest>
    requires detail::item_maker<std::remove_const_t<Tables>>::exists
  checkpoint_item(std::string name, Tables& tables, Rest&&... rest)
      : state_(detail::item_maker<std::remove_const_t<Tables>>::make(std::move(name), tables,
                                                                     std::forward<Rest>(rest)...)) {}

 private:
  friend detail::access;
  detail::item_state state_;
};

using checkpoint_items = std::vector<checkpoint_item>;

namespace detail {

MESHAX_INLINE const std::shared_ptr<cluster>& devices_of_items(const checkpoint_items& items, std::string_view call);

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/item.ipp>
#endif
