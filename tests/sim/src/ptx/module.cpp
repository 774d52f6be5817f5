#include "module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "decoder.hpp"

namespace sim::ptx {
namespace {

void read_parameters(lexer& text, function& f, std::vector<std::string_view>& names, std::vector<slot>& slots) {
  if (!text.accept("(") || text.accept(")")) return;
  do {
    text.expect(".param");
    const variable v = read_name(text, read_attributes(text));
    names.push_back(v.name);
    slots.push_back(place(v, f.parameter_bytes));
  } while (text.accept(","));
  text.expect(")");
}

std::array<std::uint64_t, 3> read_extents(lexer& text) {
  std::array<std::uint64_t, 3> extents{text.number(), 1, 1};
  for (std::size_t d = 1; d < extents.size() && text.accept(","); ++d) extents[d] = text.number();
  return extents;
}

}  // namespace

variable read_attributes(lexer& text) {
  variable v;
  std::size_t count = 1;
  bool of_pointee = false;
  while (text.peek().starts_with('.')) {
    const std::string_view attribute = text.next().substr(1);
    if (const auto type = value_type::named(attribute)) {
      v.element = *type;
    } else if (attribute == "align") {
      const std::size_t alignment = text.number();
      if (!of_pointee) v.alignment = alignment;
    } else if (attribute == "b128") {
      count = 2;
    } else if (attribute == "ptr") {
      of_pointee = true;
    } else if (attribute == "attribute") {
      v.managed = text.skip_past(')').ends_with(".managed");
    } else if (!of_pointee) {
      throw unsupported("it lacks declarations with ." + std::string(attribute));
    }
  }
  v.bytes = count * v.element.bytes();
  v.alignment = std::max(v.alignment, v.bytes);
  return v;
}

variable read_name(lexer& text, variable attributes) {
  attributes.name = text.next();
  while (text.accept("[")) {
    attributes.bytes *= text.at_number() ? text.number() : 0;
    text.expect("]");
  }
  return attributes;
}

slot place(const variable& v, std::uint32_t& used) {
  const std::size_t offset = (used + v.alignment - 1) / v.alignment * v.alignment;
  used = static_cast<std::uint32_t>(offset + v.bytes);
  return {static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(v.bytes)};
}

const program& function::decoded() {
  if (!cache) cache = std::make_unique<program>(decoder(*this).finish());
  return *cache;
}

std::size_t function::static_shared_bytes() {
  std::set<const variable*> used;
  std::set<function*> seen{this};
  for (std::vector<function*> left{this}; !left.empty();) {
    const program& p = left.back()->decoded();
    left.pop_back();
    used.insert(p.shared.begin(), p.shared.end());
    std::ranges::copy_if(p.callees, std::back_inserter(left), [&](function* f) { return seen.insert(f).second; });
  }
  std::size_t bytes = 0;
  for (const variable* v : used) bytes += v->bytes;
  return bytes;
}

module::module(std::string_view source) {
  lexer text(source);
  while (!text.peek().empty()) {
    const std::string_view directive = text.next();
    if (directive == ".entry" || directive == ".func") {
      read_function(text, directive == ".entry");
    } else if (directive == ".global" || directive == ".const" || directive == ".shared") {
      read_variable(text, directive);
    } else if (directive == ".target") {
      architecture_ = std::stoi(std::string(text.peek().substr(std::string_view("sm_").size())));
      text.skip_line();
    } else if (directive == ".file") {
      const std::uint64_t number = text.number();
      files_[number] = text.peek().substr(1, text.peek().size() - 2);
      text.skip_line();
    } else if (directive == ".version" || directive == ".address_size" || directive == ".pragma") {
      text.skip_line();
    } else if (directive == ".section") {
      text.next();
      text.skip_block();
    } else if (directive != ".visible" && directive != ".weak" && directive != ".extern" && directive != ".common") {
      throw unsupported("it lacks the directive " + std::string(directive));
    }
  }
}

void module::read_function(lexer& text, bool is_kernel) {
  function f{.owner = this, .is_kernel = is_kernel};
  read_parameters(text, f, f.result_names, f.results);
  f.name = text.next();
  read_parameters(text, f, f.parameter_names, f.parameters);
  // The other directives here are advice to ptxas.
  while (text.peek() != "{" && text.peek() != ";") {
    const std::string_view directive = text.next();
    if (directive == ".reqntid") f.required_threads = read_extents(text);
    if (directive == ".pragma") text.skip_past(';');
    if (directive != ".maxntid") continue;
    const auto [x, y, z] = read_extents(text);
    f.most_threads = x * y * z;
  }
  if (!text.accept(";")) f.body = text.skip_block();
  if (function& known = functions_[f.name]; known.body.empty()) known = std::move(f);
}

void module::read_variable(lexer& text, std::string_view space) {
  variable v = read_name(text, read_attributes(text));
  v.space = space == ".shared" ? state_space::shared : state_space::global;
  v.read_only = space == ".const";
  if (text.accept("=")) {
    v.initializer = text.skip_past(';');
  } else {
    text.expect(";");
  }
  named_variables_[v.name] = &adopt(v);
}

function* module::find_function(std::string_view name) {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : &found->second;
}

const variable* module::find_variable(std::string_view name) const {
  const auto found = named_variables_.find(name);
  return found == named_variables_.end() ? nullptr : found->second;
}

const variable& module::adopt(variable v) {
  v.owner = this;
  return variables_.emplace_back(v);
}

std::string_view module::file(std::uint64_t number) const {
  const auto found = files_.find(number);
  return found == files_.end() ? std::string_view() : found->second;
}

std::string demangled(std::string_view name) {
  std::string mangled(name);
  if (!name.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? text.get() : mangled;
}

}  // namespace sim::ptx
