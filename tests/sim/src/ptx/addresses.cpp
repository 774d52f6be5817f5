#include "addresses.hpp"

#include <cstring>

namespace sim::ptx {
namespace {

/// Numbers things from 1, in the order of their first mention.
template <class T>
class numbering {
 public:
  static numbering& instance() {
    static auto* const only = new numbering;
    return *only;
  }
  word number_of(T& thing) {
    const auto [known, added] = numbers_.try_emplace(&thing, things_.size() + 1);
    if (added) things_.push_back(&thing);
    return known->second;
  }
  T* find(word number) const { return number - 1 < things_.size() ? things_[number - 1] : nullptr; }

 private:
  std::unordered_map<T*, word> numbers_;
  std::vector<T*> things_;
};

/// A number, an address such as `generic(x) + 4`, or one byte of either, as in `0xFF00(x)`.
word read_value(lexer& text, module& owner, detail::context where) {
  word value = 0;
  if (text.at_number()) {
    value = text.number();
    if (!text.accept("(")) return value;
    value = (read_value(text, owner, where) & value) >> std::countr_zero(value);
    text.expect(")");
  } else if (text.accept("generic")) {
    text.expect("(");
    value = read_value(text, owner, where);
    text.expect(")");
  } else if (function* f = owner.find_function(text.peek())) {
    text.next();
    value = address_of(*f);
  } else {
    const variable* v = owner.find_variable(text.next());
    if (v == nullptr) throw unsupported("an initialiser names an unknown variable");
    value = address_of(*v, where);
  }
  return text.accept("+") ? value + text.number() : value;
}

void initialize(detail::allocation& memory, const variable& v) {
  std::byte* data = detail::open_view(memory);
  std::memset(data, 0, memory.bytes);
  std::ranges::fill(memory.defined, 1);
  const std::size_t size = v.element.bytes();
  lexer text(v.initializer);
  for (std::size_t offset = 0; !text.peek().empty();) {
    if (text.accept("{") || text.accept("}") || text.accept(",")) continue;
    if (offset + size > memory.bytes) throw unsupported("it lacks the form of " + std::string(v.name));
    const word value = read_value(text, *v.owner, memory.where);
    std::memcpy(data + offset, &value, size);
    offset += size;
  }
}

}  // namespace

word shared_address_of(const variable& v) {
  static const variable dynamic{.name = "the dynamic shared memory"};
  const word number = numbering<const variable>::instance().number_of(v.bytes == 0 ? dynamic : v);
  if (number > low_bits(32 - shared_range_shift)) throw unsupported("the program has too many shared variables");
  return number << shared_range_shift;
}

const variable* shared_variable_at(word address) {
  return numbering<const variable>::instance().find((address & low_bits(window_shift)) >> shared_range_shift);
}

word address_of(function& f) { return window_of(state_space::code) + numbering<function>::instance().number_of(f); }

function* function_at(word address) {
  return numbering<function>::instance().find(address - window_of(state_space::code));
}

const detail::allocation& storage_of(const variable& v, detail::context where) {
  auto& memory = detail::the_machine().variables[{&v, where.process, v.managed ? 0 : where.gpu}];
  if (memory) return *memory;
  memory = detail::allocate(std::max<std::size_t>(v.bytes, 1),
                            v.managed ? detail::memory_kind::managed : detail::memory_kind::device, where);
  memory->read_only = v.read_only;
  --detail::the_machine().allocations;  // The program never frees it.
  initialize(*memory, v);
  return *memory;
}

}  // namespace sim::ptx
