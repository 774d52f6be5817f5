#include "system_calls.hpp"

#include <cstdio>
#include <cstring>

#include "addresses.hpp"

namespace sim::ptx {
namespace {

/// One thread's side of the call.
struct caller {
  word read(word address, word size) const {
    const memory_range& range = w.locate(address, size, lane);
    word value = 0;
    std::memcpy(&value, range.data + (address - range.base), size);
    return value;
  }

  std::string text_at(word address) const {
    std::string text;
    while (const word c = read(address + text.size(), 1)) text += static_cast<char>(c);
    return text;
  }

  word address_of(slot s) const { return window_of(state_space::local) + w.frame().local_base + s.offset; }
  word argument(std::size_t k) const { return read(address_of(call.arguments.at(k)), call.arguments[k].bytes); }

  void give(word result) const {
    const slot s = call.results.at(0);
    const memory_range& range = w.locate(address_of(s), s.bytes, lane);
    std::memcpy(range.data + (address_of(s) - range.base), &result, s.bytes);
    std::memset(range.defined + (address_of(s) - range.base), 1, s.bytes);
  }

  warp& w;
  const instruction& call;
  int lane;
};

// The arguments lie one after another, each aligned to its size.
void print(const caller& c) {
  const std::string format = c.text_at(c.argument(0));
  word next = c.argument(1);
  word taken = 0;
  const auto take = [&](word size) {
    next = (next + size - 1) / size * size + size;
    ++taken;
    return c.read(next - size, size);
  };
  for (std::size_t at = 0; at < format.size(); ++at) {
    const std::size_t end = format[at] == '%' ? format.find_first_not_of("-+ #0123456789.*hlzjt", at + 1) : at;
    if (end == std::string::npos) break;
    std::string field = format.substr(at, end - at + 1);
    at = end;
    if (field.size() == 1 || field == "%%") {
      std::putchar(field[0]);
      continue;
    }
    while (field.find('*') != std::string::npos)
      field.replace(field.find('*'), 1, std::to_string(static_cast<int>(take(4))));
    const auto is_one_of = [&](std::string_view kinds) { return kinds.find(field.back()) != std::string_view::npos; };
    if (is_one_of("aAeEfFgG")) {
      std::printf(field.c_str(), std::bit_cast<double>(take(8)));
    } else if (is_one_of("s")) {
      const word text = take(8);
      std::printf(field.c_str(), text == 0 ? "(null)" : c.text_at(text).c_str());
    } else if (!is_one_of("cdiouxXp")) {
      throw unsupported("it lacks the format " + field);
    } else if (field.find_first_of("lzjtp") != std::string::npos) {
      std::printf(field.c_str(), take(8));
    } else {
      std::printf(field.c_str(), static_cast<unsigned>(take(4)));
    }
  }
  c.give(taken);
}

[[noreturn]] void fail_assertion(const caller& c) {
  throw fault{"assertion",
              c.text_at(c.argument(1)) + ":" + std::to_string(c.argument(2)) + ": " + c.text_at(c.argument(0)), c.lane,
              cudaErrorAssert};
}

void allocate(const caller& c) {
  constexpr word heap_bytes = word{8} << 20;
  const word bytes = std::max<word>(c.argument(0), 1);
  if (bytes > heap_bytes) return c.give(0);
  c.give(reinterpret_cast<word>(detail::allocate(bytes, detail::memory_kind::device, c.w.where())->address));
}

void release(const caller& c) {
  const word address = c.argument(0);
  if (address == 0) return;
  const memory_range& range = c.w.locate(address, 1, c.lane);
  if (range.global == nullptr || range.base != address)
    throw fault{"invalid argument", "it frees what malloc did not give", c.lane};
  range.global->memory->released = true;
  --detail::the_machine().allocations;
  detail::deallocate(*range.global->memory);
}

}  // namespace

void system_call(warp& w, const instruction& call, lane_mask lanes, std::string_view name) {
  constexpr std::array<std::pair<std::string_view, void (*)(const caller&)>, 4> functions{
      {{"vprintf", print}, {"__assertfail", fail_assertion}, {"malloc", allocate}, {"free", release}}};
  const auto* found = std::ranges::find_if(functions, [name](const auto& f) { return f.first == name; });
  if (found == functions.end()) throw unsupported("the object file does not define " + demangled(name));
  for_lanes(lanes, [&](int lane) { found->second({w, call, lane}); });
}

}  // namespace sim::ptx
