#pragma once

#include <charconv>

#include <meshax/checkpoint/table_clocks.hpp>

namespace meshax::detail {

void write_clocks(std::span<const table_clocks> ring, text_map& settings) {
  for (const clock_field& field : clock_fields) {
    std::string& text = settings[field.name];
    for (const table_clocks& clocks : ring) text += concat(text.empty() ? "" : " ", clocks.*field.member);
  }
}

inline std::vector<std::uint64_t> parse_clock_field(const text_map& settings, const clock_field& field,
                                                    std::string_view where) {
  std::vector<std::uint64_t> values;
  const auto found = settings.find(field.name);
  if (found == settings.end()) return values;
  for (std::string_view rest = found->second;;) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    std::uint64_t& value = values.emplace_back();
    const auto [stop, code] = std::from_chars(word.data(), word.data() + word.size(), value);
    require(code == std::errc{} && stop == word.data() + word.size() && value <= field.most, where, " has ",
            in_quotes(word.substr(0, 40)), " in its ", field.name, "; it must be a number from 0 to ", field.most);
    if (word.size() == rest.size()) return values;
    rest.remove_prefix(word.size() + 1);
  }
}

std::vector<table_clocks> parse_clocks(const text_map& settings, std::string_view where) {
  std::vector<table_clocks> ring;
  for (const clock_field& field : clock_fields) {
    const std::vector<std::uint64_t> values = parse_clock_field(settings, field, where);
    if (&field == clock_fields.data()) ring.resize(values.size());
    require(values.size() == ring.size(), where, " has ", ring.size(), " numbers in its ", clock_fields[0].name,
            ", but ", values.size(), " in its ", field.name);
    for (std::size_t p = 0; p < ring.size(); ++p) ring[p].*field.member = values[p];
  }
  for (const table_clocks& clocks : ring) {
    require(clocks.cells % bucket_cells == 0, where, " has ", clocks.cells,
            " in its admission.cells; it must be a multiple of ", bucket_cells);
    require(clocks.cells == 0 ? clocks.arrivals == 0 : !clocks.has_run_out(clocks.cells), where, " has ",
            clocks.arrivals, " in its admission.arrivals, which is more than ", clocks.cells, " cells can count");
  }
  return ring;
}

}  // namespace meshax::detail
