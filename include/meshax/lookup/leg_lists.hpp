#pragma once

// A call's arguments are *parts*: each is a leg, or a run-time list of legs of one type. Calls without a list take
// nothing from the heap. Functions here return `auto` for the reason in core/host_call.hpp.

#include <array>
#include <cstddef>
#include <deque>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include <meshax/core/error.hpp>

namespace meshax::detail {

template <class T>
inline constexpr bool is_leg = false;

template <class L>
concept leg_list = is_leg<typename L::value_type> && requires(const L& list) {
  list.begin() != list.end();
  list.size();
};

template <class Part>
struct leg_in : std::type_identity<Part> {};
template <leg_list Part>
struct leg_in<Part> : std::type_identity<typename Part::value_type> {};

template <class Part>
using leg_of = typename leg_in<Part>::type;

/// In a handler: says which of a list's legs the error is about, unless that would lose its type.
[[noreturn]] inline void rethrow_for_leg(const error& cause, std::size_t number) {
  if (typeid(cause) != typeid(error)) throw;
  throw error(concat(cause.what(), " (leg ", number, " of the list)"));
}

template <class F, class Part, class... Others>
auto for_each_leg(const F& f, const Part& part, const Others&... others) {
  if constexpr (is_leg<Part>) {
    f(part);
  } else {
    std::size_t number = 0;
    try {
      for (auto one = part.begin(); one != part.end(); ++one, ++number) f(*one);
    } catch (const error& cause) {
      rethrow_for_leg(cause, number);
    }
  }
  if constexpr (sizeof...(Others) > 0) for_each_leg(f, others...);
}

/// `f(leg)` for all the legs, in order, in one array.
template <class T, class F, class... Parts>
auto collect_legs(const F& f, const Parts&... parts) {
  if constexpr ((is_leg<Parts> && ...)) {
    return std::array<T, sizeof...(Parts)>{f(parts)...};
  } else {
    std::vector<T> all;
    for_each_leg([&](const auto& one) { all.push_back(f(one)); }, parts...);
    return all;
  }
}

template <class F, class Part>
auto map_part(const F& f, const Part& part) {
  if constexpr (is_leg<Part>) {
    return f(part);
  } else {
    return collect_legs<decltype(f(*part.begin()))>(f, part);
  }
}

/// A call's results: `f(leg)` for a leg and a vector of them for a list, in a tuple unless a list stands alone.
template <class F, class... Parts>
auto map_legs(const F& f, const Parts&... parts) {
  if constexpr (sizeof...(Parts) == 1 && (leg_list<Parts> && ...)) {
    return map_part(f, parts...);
  } else {
    return std::tuple<decltype(map_part(f, parts))...>{map_part(f, parts)...};
  }
}

/// `f(result)` for each leg's result among those of map_legs.
template <class Results, class F>
void for_each_result(Results& results, const F& f) {
  if constexpr (requires { std::tuple_size<Results>::value; }) {
    std::apply([&](auto&... each) { (for_each_result(each, f), ...); }, results);
  } else if constexpr (requires { typename Results::allocator_type; }) {
    for (auto& each : results) f(each);
  } else {
    f(results);
  }
}

/// Gives `run` the `pipeline` of a `State<Leg>(leg, position, given)` for each leg, and then calls their `finish`.
/// Those never move. `pipelines` has room for all, and is filled up to `position`.
template <template <class> class State, class Pipelines, class Given, class Run, class Part, class... Others>
auto run_legs(Pipelines& pipelines, std::size_t position, const Given& given, const Run& run, const Part& part,
              const Others&... others) {
  const auto go_on = [&] {
    if constexpr (sizeof...(Others) == 0) {
      run();
    } else {
      run_legs<State>(pipelines, position, given, run, others...);
    }
  };
  if constexpr (is_leg<Part>) {
    State<Part> state(part, position, given);
    pipelines[position++] = &state.pipeline;
    go_on();
    state.finish();
  } else {
    std::deque<State<leg_of<Part>>> states;
    for_each_leg(
        [&](const leg_of<Part>& one) {
          pipelines[position] = &states.emplace_back(one, position, given).pipeline;
          ++position;
        },
        part);
    go_on();
    for (auto& state : states) state.finish();
  }
}

}  // namespace meshax::detail
