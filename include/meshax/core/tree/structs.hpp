#pragma once

// A caller's struct as a node of a tree, through Boost.Hana's adapters.
//
// Its members change type on the way, from arrays to blocks for example. A template whose parameters can say so is
// instantiated anew. Any other struct becomes a `members_of` it, which turns back into the struct once the types fit.

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include <boost/hana/accessors.hpp>

#include <meshax/core/axis.hpp>
#include <meshax/core/error.hpp>
#include <meshax/core/tree/nodes.hpp>

namespace meshax {
namespace detail {

/// What code for both sides may move. nvcc would compile the implicit members of anything else for the GPU too.
template <class... T>
concept owns_nothing = (std::is_trivially_destructible_v<T> && ...);

/// The members of `Struct`, with the types T. Structured bindings and `member` reach them.
template <class Struct, class... T>
class members_of {
 public:
  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE explicit members_of(T... values)
    requires owns_nothing<T...>
      : values_{{static_cast<T&&>(values)}...} {}
  explicit members_of(T... values)
    requires(!owns_nothing<T...>)
      : values_{{static_cast<T&&>(values)}...} {}

  template <std::size_t I>
  MESHAX_HOST_DEVICE auto& get() {
    return item_at<I>(values_);
  }
  template <std::size_t I>
  MESHAX_HOST_DEVICE auto& get() const {
    return item_at<I>(values_);
  }

 private:
  bundle_of<T...> values_;
};

/// One of Hana's pairs of a name and an accessor. Those of a struct's adapters carry a pointer to the member.
template <class Pair>
struct adapted_member {
  static constexpr bool is_data = false;
};
template <template <class...> class Pair, class Name, template <class P, P> class Get, class Pointer, Pointer Member>
struct adapted_member<Pair<Name, Get<Pointer, Member>>> {
  static constexpr bool is_data = std::is_member_object_pointer_v<Pointer>;
  using name = Name;

  template <class Node>
  MESHAX_HOST_DEVICE static auto& of(Node& node) {
    return node.*Member;
  }
};

template <class Pairs>
struct adapted_members;
template <template <class...> class Tuple, class... Pairs>
struct adapted_members<Tuple<Pairs...>> {
  static constexpr bool are_data = (adapted_member<Pairs>::is_data && ...);
  using type = type_list<adapted_member<Pairs>...>;
};

template <class S>
struct adapter : adapted_members<decltype(boost::hana::accessors_impl<boost::hana::tag_of_t<S>>::apply())> {};

template <class S>
concept adapted_struct = std::is_class_v<S> && boost::hana::Struct<S>::value && adapter<S>::are_data;

struct any_member {
  template <class T>
  operator T() const;
};

/// Whether S has just these members, and can be made from them.
template <class S, class... N>
concept made_of = std::is_same_v<typename tree_node<S>::children, type_list<N...>> && requires {
  S{std::declval<N>()...};
} && !(std::is_aggregate_v<S> && requires { S{std::declval<N>()..., any_member{}}; });

/// What stands in `New` wherever `Old` has a P.
template <class P, class Old, class New>
struct replacements;

template <class P, class Olds, class News>
struct replacements_in {
  using type = type_list<>;
};
template <class P, class... Old, class... New>
  requires(sizeof...(Old) == sizeof...(New))
struct replacements_in<P, type_list<Old...>, type_list<New...>>
    : concatenated<typename replacements<P, Old, New>::type...> {};

template <class P, class Old, class New>
struct replacements : replacements_in<P, typename tree_node<Old>::children, typename tree_node<New>::children> {};
template <class P, class New>
struct replacements<P, P, New> {
  using type = type_list<New>;
};

template <class Seen, class... Rest>
struct without_repeats {
  using type = Seen;
};
template <class... Seen, class Next, class... Rest>
struct without_repeats<type_list<Seen...>, Next, Rest...>
    : without_repeats<
          std::conditional_t<(std::is_same_v<Next, Seen> || ...), type_list<Seen...>, type_list<Seen..., Next>>,
          Rest...> {};

template <class List>
struct distinct_types;
template <class... T>
struct distinct_types<type_list<T...>> : without_repeats<type_list<>, T...> {};

/// The place of the first T in the list, or its size.
template <class T, class... All>
constexpr std::size_t place_in(type_list<All...> /*list*/) {
  std::size_t place = 0;
  (void)((std::is_same_v<T, All> || (++place, false)) || ...);
  return place;
}

/// Parameter I of a template. Of several that had one type, the k-th takes the k-th of its replacements.
template <bool Distinct, std::size_t I, class Olds, class News, class... P>
constexpr auto new_parameter() {
  using old = typename type_at<I, type_list<P...>>::type;
  using all = typename replacements_in<old, Olds, News>::type;
  using found = std::conditional_t<Distinct, typename distinct_types<all>::type, all>;
  if constexpr (found::size == 0) {
    return std::type_identity<old>{};
  } else {
    constexpr std::size_t k = [] {
      const bool same[] = {std::is_same_v<old, P>...};
      std::size_t earlier = 0;
      for (std::size_t i = 0; i != I; ++i) earlier += same[i] ? 1 : 0;
      return earlier < found::size ? earlier : found::size - 1;
    }();
    return std::type_identity<typename type_at<k, found>::type>{};
  }
}

template <bool Distinct, class Olds, class News, class Positions, class... P>
struct new_parameters;
template <bool Distinct, class Olds, class News, std::size_t... I, class... P>
struct new_parameters<Distinct, Olds, News, std::index_sequence<I...>, P...> {
  using type = type_list<typename decltype(new_parameter<Distinct, I, Olds, News, P...>())::type...>;
};

template <template <class...> class Template, class Parameters>
struct instance {
  using type = void;
};
template <template <class...> class Template, class... P>
  requires requires { typename Template<P...>; }
struct instance<Template, type_list<P...>> {
  using type = Template<P...>;
};

/// A guess at the instance of S's template whose members are `News`, or void.
template <bool Distinct, class S, class News>
struct instance_with {
  using type = void;
};
template <bool Distinct, template <class...> class Template, class... P, class News>
struct instance_with<Distinct, Template<P...>, News>
    : instance<Template, typename new_parameters<Distinct, typename tree_node<Template<P...>>::children, News,
                                                 std::index_sequence_for<P...>, P...>::type> {};

/// Hana cannot adapt a struct of references.
template <class S, class... N>
constexpr auto pick_struct() {
  if constexpr ((std::is_reference_v<N> || ...)) {  // NOLINT(bugprone-branch-clone): each guess is tried only if needed
    return std::type_identity<members_of<S, N...>>{};
  } else if constexpr (made_of<S, N...>) {
    return std::type_identity<S>{};
  } else if constexpr (made_of<typename instance_with<false, S, type_list<N...>>::type, N...>) {
    return std::type_identity<typename instance_with<false, S, type_list<N...>>::type>{};
  } else if constexpr (made_of<typename instance_with<true, S, type_list<N...>>::type, N...>) {
    return std::type_identity<typename instance_with<true, S, type_list<N...>>::type>{};
  } else {
    return std::type_identity<members_of<S, N...>>{};
  }
}

template <class S, class... N>
struct struct_with {
  using type = typename decltype(pick_struct<S, N...>())::type;
};

template <class S, class Members = typename adapter<S>::type>
struct struct_node;
template <class S, class... Members>
struct struct_node<S, type_list<Members...>> {
  static constexpr node_kind kind = node_kind::fixed;
  using children = type_list<std::remove_cvref_t<decltype(Members::of(std::declval<S&>()))>...>;
  using names = type_list<typename Members::name...>;

  template <class... N>
  using with = typename struct_with<S, N...>::type;

  template <std::size_t I, class Node>
  MESHAX_HOST_DEVICE static auto& child(Node& node) {
    return type_at<I, type_list<Members...>>::type::of(node);
  }

  template <std::size_t I>
  static tree_path path(const tree_path& parent) {
    return parent.at_name(type_at<I, names>::type::c_str());
  }

  /// Braces fill the members as they are declared, whatever the adapter says.
  static void require_in_order([[maybe_unused]] const S& made) {
    const void* const at[] = {nullptr, std::addressof(Members::of(made))...};
    for (std::size_t i = 1; i < sizeof...(Members); ++i) {
      if (std::less<>{}(at[i + 1], at[i]))
        fail("the adapter of ", type_name<S>(), " must list its members in the order of their declaration");
    }
  }
};

template <adapted_struct S>
struct tree_node<S> : struct_node<S> {};

template <class S, class... T>
struct tree_node<members_of<S, T...>> : struct_node<S> {
  using children = type_list<std::remove_cvref_t<T>...>;

  template <std::size_t I, class Node>
  MESHAX_HOST_DEVICE static auto& child(Node& node) {
    return node.template get<I>();
  }
};

template <class... Names>
constexpr std::size_t place_of_name(std::string_view name, type_list<Names...> /*names*/) {
  std::size_t place = 0;
  (void)((name == Names::c_str() || (++place, false)) || ...);
  return place;
}

// No partial specialisation: nvcc matches none that has a name for a parameter.
template <axis_name Name, class Names>
struct member_place {
  using names = std::conditional_t<std::is_void_v<Names>, type_list<>, Names>;
  static constexpr std::size_t value = place_of_name(Name.text, names{});
  static constexpr bool found = value != names::size;
};

}  // namespace detail

/// `node.Name`, which also works where a struct's members have become blocks, slices or other arrays:
/// `member<"w">(layer)`.
template <detail::axis_name Name, class Node>
MESHAX_HOST_DEVICE auto& member(Node& node) {
  using place = detail::member_place<Name, typename detail::node_traits<Node>::names>;
  static_assert(place::found,
                "meshax: the struct has no member of that name, or its adapter omits it; list it in "
                "BOOST_HANA_DEFINE_STRUCT or BOOST_HANA_ADAPT_STRUCT");
  if constexpr (place::found) {
    return detail::node_traits<Node>::template child<place::value>(node);
  } else {
    return node;
  }
}

}  // namespace meshax

template <class S, class... T>
struct std::tuple_size<meshax::detail::members_of<S, T...>> : std::integral_constant<std::size_t, sizeof...(T)> {};

template <std::size_t I, class S, class... T>
struct std::tuple_element<I, meshax::detail::members_of<S, T...>> : std::tuple_element<I, std::tuple<T...>> {};
