// Loads, stores, atomics and fences.

#include "floats.hpp"
#include "warp_access.hpp"

namespace sim::ptx {
namespace {

template <class T>
struct load {
  static void run(warp& w, const instruction& i, lane_mask lanes) {
    warp_access memory(w, i, lanes, sizeof(T) * i.outputs);
    if (i.space == state_space::parameter && i.in[0].constant) {
      memory.reach(first_lane(lanes));
      for (int k = 0; k < i.outputs; ++k) w.fill(i.out[k], i.type.extend(memory.read<T>(k)), lanes);
      return;
    }
    std::array<std::array<lane_mask, 3>, 4> marked{};
    for_lanes(lanes, [&](int lane) {
      memory.reach(lane);
      memory.note(true, false);
      for (int k = 0; k < i.outputs; ++k) {
        w.result(i.out[k])[lane] = i.type.extend(memory.read<T>(k));
        marked[k][memory.mark_of<T>(k)] |= lane_bit(lane);
      }
    });
    for (int k = 0; k < i.outputs; ++k) w.mark(i.out[k], ~marked[k][defined_byte], marked[k][computed_byte], lanes);
    memory.finish();
  }
};

template <class T>
struct store {
  static void run(warp& w, const instruction& i, lane_mask lanes) {
    const int count = i.inputs - 1;
    warp_access memory(w, i, lanes, sizeof(T) * count);
    for_lanes(lanes, [&](int lane) {
      memory.reach(lane);
      memory.note(false, true);
      for (int k = 0; k < count; ++k) {
        const operand source = i.in[k + 1];
        const lane_flags& flags = w.flags(source);
        if (memory.is_global()) w.require_defined(source, flags.computed & lane_bit(lane), "its value");
        const byte_mark mark = has_lane(flags.computed, lane) ? computed_byte : undefined_byte;
        memory.write<T>(k, w.values(source)[lane], has_lane(flags.undefined, lane) ? mark : defined_byte);
      }
    });
    memory.finish();
  }
};

enum atomic_operation : std::uint8_t {
  exchange,
  swap_if,
  add,
  increment,
  decrement,
  least,
  most,
  both,
  either,
  differ
};

word float_sum(const value_type& type, word a, word b, bool in_global_memory) {
  return with_format(type, [&]<class Format>(Format) {
    const auto flush = [&](word bits) { return type.width == 32 && in_global_memory ? flushed<Format>(bits) : bits; };
    const auto part = [&](int shift) {
      return flush(Format::encode(Format::decode(flush(a >> shift)) + Format::decode(flush(b >> shift))));
    };
    return type.count == 2 ? part(0) | part(16) << 16 : part(0);
  });
}

word combine(const instruction& i, word old, word b, word c, bool in_global_memory) {
  const value_type& t = i.type;
  switch (static_cast<atomic_operation>(i.mode)) {
    case exchange:
      return b;
    case swap_if:
      return t.key(old) == t.key(b) ? c : old;
    case add:
      return t.is_float() ? float_sum(t, old, b, in_global_memory) : old + b;
    case increment:
      return t.key(old) >= t.key(b) ? 0 : old + 1;
    case decrement:
      return old == 0 || t.key(old) > t.key(b) ? b : old - 1;
    case least:
      return t.key(b) < t.key(old) ? b : old;
    case most:
      return t.key(b) > t.key(old) ? b : old;
    case both:
      return old & b;
    case either:
      return old | b;
    default:
      return old ^ b;
  }
}

template <class T>
struct atomic {
  static void run(warp& w, const instruction& i, lane_mask lanes) {
    warp_access memory(w, i, lanes, sizeof(T));
    for (int k = 1; k < i.inputs; ++k) w.require_defined(i.in[k], lanes, "its operand");
    const int scramble = static_cast<int>(w.own_grid().random(warp_size));
    lane_mask undefined = 0;
    for (int turn = 0; turn < warp_size; ++turn) {
      const int lane = turn ^ scramble;
      if (!has_lane(lanes, lane)) continue;
      memory.reach(lane);
      memory.note(true, true);
      if (i.type.is_float()) w.own_grid().memory().count_float_atomic();
      if (memory.mark_of<T>(0) != defined_byte) undefined |= lane_bit(lane);
      if (undefined != 0 && i.mode != exchange)
        throw fault{"uninitialised", "it updates memory that was never written", lane};
      const word old = memory.read<T>(0);
      memory.write<T>(0, combine(i, old, w.values(i.in[1])[lane], w.values(i.in[2])[lane], memory.is_global()),
                      defined_byte);
      if (i.outputs != 0) w.result(i.out[0])[lane] = old;
    }
    if (i.outputs != 0) w.mark(i.out[0], undefined, 0, lanes);
    memory.finish();
  }
};

memory_scope take_scope(decoder& d, memory_scope otherwise) {
  const int scope = d.take_one({"cta", "gpu", "sys"});
  return scope < 0 ? otherwise : static_cast<memory_scope>(scope + 1);
}

/// Takes the modifiers that all accesses share, and returns the length of the vector.
template <template <class> class Access>
int read_access(decoder& d, memory_scope usual_scope) {
  instruction& i = d.current();
  d.drop_cache_hints();
  const int space = d.take_one({"const", "global", "shared", "local", "param", "shared::cta"});
  constexpr std::array spaces{state_space::generic, state_space::global,    state_space::global, state_space::shared,
                              state_space::local,   state_space::parameter, state_space::shared};
  i.space = spaces[space + 1];
  const int order = d.take_one({"acquire", "acq_rel", "release", "relaxed", "weak"});
  i.acquires = order == 0 || order == 1;
  i.releases = order == 1 || order == 2;
  i.scope = take_scope(d, d.take("volatile") ? memory_scope::system : usual_scope);
  i.type = d.take_type();
  if (i.type.bytes() == 0) throw unsupported("it lacks this type here");
  constexpr std::array<handler, 4> by_size{Access<std::uint8_t>::run, Access<std::uint16_t>::run,
                                           Access<std::uint32_t>::run, Access<std::uint64_t>::run};
  i.run = by_size[std::countr_zero(i.type.bytes())];
  i.site = add_site(i);
  return 1 << (1 + d.take_one({"v2", "v4"}));
}

/// A last operand after the others is a policy for the cache.
void drop_cache_policy(decoder& d) {
  if (d.text().accept(",")) d.text().next();
}

void read_load(decoder& d) {
  const int count = read_access<load>(d, memory_scope::none);
  if (d.output_vector() != count) throw unsupported("it lacks vector registers");
  d.address();
  drop_cache_policy(d);
}

void read_store(decoder& d) {
  const int count = read_access<store>(d, memory_scope::none);
  d.address();
  if (d.input_vector(d.current().type) != count) throw unsupported("it lacks vector registers");
  drop_cache_policy(d);
}

template <bool ReturnsOld>
void read_atomic(decoder& d) {
  instruction& i = d.current();
  d.take("noftz");
  i.mode = d.choose({"exch", "cas", "add", "inc", "dec", "min", "max", "and", "or", "xor"});
  if (read_access<atomic>(d, memory_scope::gpu) != 1 || (i.type.is_float() && i.mode != add))
    throw unsupported("it lacks this form of the opcode");
  if (ReturnsOld) d.output();
  d.address();
  d.input(i.type);
  if (i.mode == swap_if) d.input(i.type);
  drop_cache_policy(d);
}

// Only one access happens at a time here, so a sequentially consistent fence can do no more than the other kind.
void read_fence(decoder& d) {
  d.take_one({"sc", "acq_rel"});
  d.current().scope = d.take("gl") ? memory_scope::gpu : take_scope(d, memory_scope::none);
  if (d.current().scope == memory_scope::none) throw unsupported("it lacks this form of the opcode");
  d.current().run = [](warp& w, const instruction& i, lane_mask lanes) { w.order.fence(lanes, i.scope); };
}

// A prefetch changes nothing that a program can see, and no address makes it fault.
void read_prefetch(decoder& d) {
  d.drop_cache_hints();
  d.take_one({"global", "local"});
  d.address();
  d.current().run = [](warp&, const instruction&, lane_mask) {};
}

}  // namespace

void accept_guesses_for_swaps(std::vector<instruction>& code) {
  for (auto swap = code.begin(); swap != code.end(); ++swap) {
    if (!swap->text.starts_with("atom") || swap->mode != swap_if) continue;
    operand guess = swap->in[1];
    for (auto i = std::make_reverse_iterator(swap); i != code.rend() && i->targets.empty() && i->falls_through; ++i) {
      if (guess.constant || i->outputs != 1 || i->out[0].index != guess.index) continue;
      if (i->text.starts_with("ld") && i->scope == memory_scope::none) i->scope = swap->scope;
      if (i->flow != data_flow::moves) break;
      guess = i->in[0];
    }
  }
}

void add_memory_opcodes(opcode_table& table) {
  table.general.insert({
      {"ld", read_load},
      {"ldu", read_load},
      {"st", read_store},
      {"atom", read_atomic<true>},
      {"red", read_atomic<false>},
      {"fence", read_fence},
      {"membar", read_fence},
      {"prefetch", read_prefetch},
  });
}

}  // namespace sim::ptx
