#include "decoder.hpp"

#include <algorithm>
#include <ranges>

#include "addresses.hpp"
#include "warp.hpp"

namespace sim::ptx {
namespace {

const opcode_table& opcodes() {
  static const opcode_table& table = *[] {
    auto* all = new opcode_table;
    for (const auto add :
         {add_integer_opcodes, add_bit_opcodes, add_float_opcodes, add_conversion_opcodes, add_comparison_opcodes,
          add_memory_opcodes, add_copy_opcodes, add_collective_opcodes, add_control_opcodes})
      add(*all);
    return all;
  }();
  return table;
}

void refuse(warp& /*w*/, const instruction& i, lane_mask lanes) {
  throw fault{"unsupported", "the simulator cannot run this instruction: " + i.problem, first_lane(lanes)};
}

void leave_function(warp& w, const instruction& /*i*/, lane_mask lanes) { w.return_from_function(lanes); }

void address_in_frame(warp& w, const instruction& i, lane_mask lanes) {
  w.fill(i.out[0], w.frame().local_base + i.offset, lanes);
}

void address_of_global(warp& w, const instruction& i, lane_mask lanes) {
  w.fill(i.out[0], address_of(*i.symbol, w.where()), lanes);
}

}  // namespace

decoder::decoder(function& f) : function_(f), text_(f.body), scopes_(1) {
  constant(0);
  auto& symbols = scopes_[0].symbols;
  for (std::size_t p = 0; p < f.parameters.size(); ++p) {
    symbols[f.parameter_names[p]] = f.is_kernel ? symbol{constant(f.parameters[p].offset), state_space::parameter}
                                                : symbol{{}, state_space::local, f.parameters[p]};
  }
  for (std::size_t r = 0; r < f.results.size(); ++r)
    symbols[f.result_names[r]] = {{}, state_space::local, f.results[r]};
  symbols["_"] = {new_register()};
  symbols["WARP_SZ"] = {constant(warp_size)};
  made_.frame_bytes = f.is_kernel ? 0 : f.parameter_bytes;
}

program decoder::finish() {
  while (!text_.peek().empty()) {
    const lexer start = text_;
    const std::string_view token = text_.next();
    if (token == "{") {
      scopes_.emplace_back();
    } else if (token == "}") {
      close_scope();
    } else if (token.starts_with('.')) {
      read_directive(token);
    } else if (text_.accept(":")) {
      read_label(token);
    } else if (token != ";") {
      read_instruction(start);
    }
  }
  if (!scopes_[0].jumps.empty()) throw unsupported("there is no label " + std::string(scopes_[0].jumps[0].label));
  // The second is only ever looked at, as the successor of the first.
  made_.code.insert(made_.code.end(), 2, {.run = leave_function, .falls_through = false, .text = "ret"});
  accept_guesses_for_swaps(made_.code);
  rank_instructions(made_.code);
  return std::move(made_);
}

void decoder::read_directive(std::string_view directive) {
  if (directive == ".reg") return read_registers();
  if (directive == ".loc") {
    lexer numbers = text_;
    file_ = function_.owner->file(numbers.number());
    line_ = numbers.number();
    return text_.skip_line();
  }
  if (directive == ".pragma") {
    text_.skip_past(';');
    return;
  }
  const bool shared = directive == ".shared";
  if (!shared && directive != ".local" && directive != ".param")
    throw unsupported("it lacks the directive " + std::string(directive));
  variable attributes = read_attributes(text_);
  attributes.space = shared ? state_space::shared : state_space::local;
  do {
    const variable v = read_name(text_, attributes);
    scopes_.back().symbols[v.name] =
        shared ? symbol{{}, v.space, {}, &function_.owner->adopt(v)} : symbol{{}, v.space, place(v, made_.frame_bytes)};
  } while (text_.accept(","));
  text_.expect(";");
}

void decoder::read_registers() {
  const bool too_wide = read_attributes(text_).bytes > sizeof(word);
  do {
    const std::string_view name = text_.next();
    if (text_.accept("<")) {
      text_.skip_past('>');
      scopes_.back().register_ranges[name] = {.too_wide = too_wide};
    } else {
      scopes_.back().symbols[name] = {.value = new_register(), .too_wide = too_wide};
    }
  } while (text_.accept(","));
  text_.expect(";");
}

void decoder::read_label(std::string_view name) {
  if (text_.accept(".branchtargets")) {
    auto& labels = branch_tables_[name] = {text_.next()};
    while (text_.accept(",")) labels.push_back(text_.next());
    text_.expect(";");
  } else if (text_.accept(".callprototype") || text_.accept(".calltargets")) {
    text_.skip_past(';');
  } else {
    scopes_.back().labels[name] = made_.code.size();
  }
}

void decoder::close_scope() {
  if (scopes_.size() == 1) throw unsupported("a brace closes no block");
  const scope closed = std::move(scopes_.back());
  scopes_.pop_back();
  for (const jump& j : closed.jumps) {
    if (const auto label = closed.labels.find(j.label); label != closed.labels.end()) {
      made_.code[j.from].targets[j.entry] = static_cast<int>(label->second) - static_cast<int>(j.from);
    } else {
      scopes_.back().jumps.push_back(j);
    }
  }
}

void decoder::read_instruction(lexer start) {
  text_ = start;
  current_ = {.text = start.skip_past(';'), .file = file_, .line = line_};
  labels_.clear();
  try {
    if (text_.accept("@")) {
      const bool negated = text_.accept("!");
      current_.guard = value_of(find(text_.next()));
      current_.guard.negated = negated;
      current_.guarded = true;
    }
    read_opcode();
    if (!modifiers_.empty()) throw unsupported("it lacks the modifier ." + std::string(modifiers_[0]) + " here");
    text_.expect(";");
    current_.falls_through |= current_.guarded;
    for (const std::string_view label : labels_) {
      scopes_.back().jumps.push_back({made_.code.size(), current_.targets.size(), label});
      current_.targets.push_back(0);
    }
  } catch (const unsupported& cause) {
    text_ = start;
    current_.run = refuse;
    current_.problem = cause.what();
  }
  made_.code.push_back(std::move(current_));
}

void decoder::read_opcode() {
  std::string_view rest = text_.next();
  const std::string_view name = rest.substr(0, rest.find('.'));
  modifiers_.clear();
  bool on_floats = false;
  for (rest.remove_prefix(name.size()); !rest.empty(); rest.remove_prefix(modifiers_.back().size() + 1)) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    if (const auto type = value_type::named(modifiers_.back())) on_floats = type->is_float();
  }
  const auto& readers = on_floats && opcodes().on_floats.contains(name) ? opcodes().on_floats : opcodes().general;
  const auto reader = readers.find(name);
  if (reader == readers.end()) throw unsupported("it lacks the opcode " + std::string(name));
  reader->second(*this);
}

bool decoder::take(std::string_view modifier) { return std::erase(modifiers_, modifier) != 0; }

int decoder::take_one(std::initializer_list<std::string_view> modifiers) {
  const auto* taken = std::ranges::find_if(modifiers, [this](std::string_view m) { return take(m); });
  return taken == modifiers.end() ? -1 : static_cast<int>(taken - modifiers.begin());
}

int decoder::choose(std::initializer_list<std::string_view> modifiers) {
  const int chosen = take_one(modifiers);
  if (chosen < 0) throw unsupported("it lacks this form of the opcode");
  return chosen;
}

void decoder::drop_cache_hints() {
  take_one({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  take("nc");
  std::erase_if(modifiers_, [](std::string_view m) { return m.starts_with("L1") || m.starts_with("L2"); });
}

value_type decoder::take_type() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const auto type = value_type::named(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  throw unsupported("it lacks the type");
}

decoder::symbol decoder::find(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (scope& s : scopes_ | std::views::reverse) {
    if (const auto known = s.symbols.find(name); known != s.symbols.end()) return known->second;
    if (const auto range = s.register_ranges.find(prefix); range != s.register_ranges.end())
      return s.symbols[name] = {.value = new_register(), .too_wide = range->second.too_wide};
  }
  if (const variable* v = function_.owner->find_variable(name)) return {{}, v->space, {}, v};
  if (function* f = function_.owner->find_function(name)) return {constant(address_of(*f)), state_space::code};
  if (auto reader = special_register(name)) return {computed_by(std::move(*reader))};
  throw unsupported("it lacks " + std::string(name));
}

operand decoder::value_of(const symbol& s) {
  if (s.too_wide) throw unsupported("it lacks registers of 128 bits");
  if (s.space == state_space::local) return computed_by({.run = address_in_frame, .offset = s.in_frame.offset});
  if (s.space == state_space::global) return computed_by({.run = address_of_global, .symbol = s.declared});
  if (s.space != state_space::shared) return s.value;
  made_.shared.insert(s.declared);
  return constant(shared_address_of(*s.declared));
}

operand decoder::computed_by(instruction helper) {
  helper.out[0] = new_register();
  helper.text = current_.text;
  return made_.code.emplace_back(std::move(helper)).out[0];
}

operand decoder::constant(word value) {
  const auto [known, added] = constants_.try_emplace(value, static_cast<std::uint32_t>(constants_.size()));
  if (added) {
    std::ranges::fill(made_.constants.emplace_back().at, value);
    made_.constant_flags.push_back({.truth = value == 0 ? 0 : all_lanes});
  }
  return {known->second};
}

// A float's literal is converted to the type of its instruction.
operand decoder::literal(value_type type) {
  const bool negative = text_.accept("-");
  const std::string_view token = text_.peek();
  const char prefix = token.size() > 2 && token[0] == '0' ? token[1] : '\0';
  const bool single = prefix == 'f' || prefix == 'F';
  const bool twice = prefix == 'd' || prefix == 'D';
  const bool decimal = token.find('.') != std::string_view::npos;
  const word bits = decimal ? std::bit_cast<word>(std::stod(std::string(text_.next()))) : text_.number();
  if (!single && !twice && !decimal) {
    if (type.is_float() && type.width >= 32 && bits != 0) throw unsupported("it lacks integers as floats");
    return constant(negative ? 0 - bits : bits);
  }
  const unsigned width = type.is_float() ? type.width : single ? 32 : 64;
  if (width < 32) throw unsupported("it lacks literals of 16-bit floats");
  const word sign = negative ? word{1} << (width - 1) : 0;
  if (single == (width == 32)) return constant(bits ^ sign);
  if (single)
    return constant(std::bit_cast<word>(double{std::bit_cast<float>(static_cast<std::uint32_t>(bits))}) ^ sign);
  return constant(std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(bits))) ^ sign);
}

void decoder::separator() { text_.accept(","); }

void decoder::output() {
  separator();
  const operand target = value_of(find(text_.next()));
  if (target.constant || current_.outputs == std::ssize(current_.out)) throw unsupported("it lacks such a result");
  current_.out[current_.outputs++] = target;
}

void decoder::output_pair() {
  output();
  if (text_.accept("|")) output();
}

void decoder::input(value_type type) {
  separator();
  if (current_.inputs == std::ssize(current_.in)) throw unsupported("it lacks so many operands");
  const bool negated = text_.accept("!");
  operand source = text_.at_number() ? literal(type) : value_of(find(text_.next()));
  source.negated = negated;
  current_.in[current_.inputs++] = source;
}

bool decoder::at_vector() {
  separator();
  return text_.peek() == "{";
}

int decoder::output_vector() {
  const bool several = at_vector() && text_.accept("{");
  do output();
  while (several && !text_.accept("}"));
  return current_.outputs;
}

int decoder::input_vector(value_type type) {
  const int before = current_.inputs;
  const bool several = at_vector() && text_.accept("{");
  do input(type);
  while (several && !text_.accept("}"));
  return current_.inputs - before;
}

// A .param variable lies in its thread's frame, unless it is a kernel's.
void decoder::address() {
  separator();
  text_.expect("[");
  const symbol base = text_.at_number() ? symbol{constant(text_.number())} : find(text_.next());
  if (base.space != state_space::generic) current_.space = base.space;
  if (current_.space == state_space::parameter && !function_.is_kernel) current_.space = state_space::local;
  current_.in[current_.inputs++] = value_of(base);
  if (text_.accept("+") || text_.at_number()) current_.offset = text_.number();
  text_.expect("]");
}

void decoder::branch_target() { labels_ = {text_.next()}; }

void decoder::branch_table() {
  separator();
  const auto table = branch_tables_.find(text_.next());
  if (table == branch_tables_.end()) throw unsupported("its targets are not declared before it");
  labels_ = table->second;
}

std::vector<slot> decoder::parameter_list() {
  separator();
  std::vector<slot> slots;
  if (!text_.accept("(")) return slots;
  while (!text_.accept(")")) {
    separator();
    const symbol s = find(text_.next());
    if (s.space != state_space::local) throw unsupported("it lacks arguments that are not .param variables");
    slots.push_back(s.in_frame);
  }
  return slots;
}

void decoder::callee() {
  separator();
  current_.callee = function_.owner->find_function(text_.peek());
  if (current_.callee == nullptr) return input();
  text_.next();
  if (!current_.callee->body.empty()) made_.callees.insert(current_.callee);
}

}  // namespace sim::ptx
