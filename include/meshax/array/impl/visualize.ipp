#pragma once

#include <algorithm>

#include <meshax/array/visualize.hpp>

namespace meshax::detail {

std::string range_text(interval range) { return concat(range.start, ":", range.stop); }

std::vector<std::string> holders_text(std::string_view kind, std::span<const int> ids) {
  constexpr std::size_t line_length = 24;
  std::vector<std::string> lines{concat(kind, " ")};
  for (std::size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    if (last == first + 1) last = first;
    if (lines.back().size() >= line_length) lines.emplace_back();
    lines.back() += first == last ? concat(ids[first]) : concat(ids[first], "-", ids[last]);
    if (last + 1 < ids.size()) lines.back() += ',';
  }
  return lines;
}

std::string text_grid::draw() const {
  std::size_t margin = 0;
  std::size_t width = 0;
  for (const std::string& label : row_labels) margin = std::max(margin, label.empty() ? 0 : label.size() + 1);
  for (const std::string& label : column_labels) width = std::max(width, label.size());
  for (const auto& cell : cells) {
    for (const std::string& line : cell) width = std::max(width, line.size());
  }
  width += 2;

  const std::size_t columns = column_labels.size();
  const auto centred = [&](std::string line) {
    line.insert(0, (width - line.size()) / 2, ' ');
    line.resize(width, ' ');
    return line;
  };
  std::string text(margin, ' ');
  const auto rule = [&](std::string_view left, std::string_view middle, std::string_view right) {
    text.append(margin, ' ');
    for (std::size_t c = 0; c < columns; ++c) {
      text += c == 0 ? left : middle;
      for (std::size_t i = 0; i < width; ++i) text += "─";
    }
    text += concat(right, "\n");
  };

  for (const std::string& label : column_labels) text += concat(" ", centred(label));
  text.erase(text.find_last_not_of(' ') + 1);
  if (!text.empty()) text += '\n';
  for (std::size_t r = 0; r < row_labels.size(); ++r) {
    r == 0 ? rule("┌", "┬", "┐") : rule("├", "┼", "┤");
    const auto row = std::span(cells).subspan(r * columns, columns);
    std::size_t height = 0;
    for (const auto& cell : row) height = std::max(height, cell.size());
    for (std::size_t line = 0; line < height; ++line) {
      const std::string label = line == 0 && margin != 0 ? row_labels[r] + ' ' : "";
      text.append(margin - label.size(), ' ') += label;
      for (const auto& cell : row) text += concat("│", centred(line < cell.size() ? cell[line] : ""));
      text += "│\n";
    }
  }
  rule("└", "┴", "┘");
  return text;
}

std::string heading_of(const placement& where, std::span<const std::string_view> names) {
  const sharding& cut = where.cut();
  std::string text = concat("shape ", where.shape(), ", spec<");
  for (int d = 0; d < cut.rank; ++d) {
    const axis_list& over = cut.over[d];
    std::string entry = over.count == 0 ? "none" : "";
    for (int a = 0; a < over.count; ++a) entry += concat(a == 0 ? "" : ", ", names[over.at[a]]);
    if (cut.ragged[d] || over.count > 1) entry = concat(cut.ragged[d] ? "ragged<" : "axes<", entry, ">");
    text += concat(d == 0 ? "" : ", ", entry);
  }
  text += ">, mesh";
  for (int a = 0; a < cut.mesh.rank; ++a) text += concat(" ", names[a], "=", cut.mesh.sizes[a]);
  return text + '\n';
}

std::string draw_placement(const placement& where, std::span<const std::string_view> names, std::string_view kind) {
  const sharding& cut = where.cut();
  const auto labels = [&](int d) {
    std::vector<std::string> result(d < 0 ? 1 : cut.blocks(d));
    for (int b = 0; d >= 0 && b < cut.blocks(d); ++b) result[b] = range_text(where.span_of(d, b));
    return result;
  };
  text_grid grid{labels(cut.rank - 2), labels(cut.rank - 1), {}};
  const std::size_t cells = grid.row_labels.size() * grid.column_labels.size();

  // Blocks in row-major order, so that each grid's are neighbours.
  std::vector<std::vector<int>> holders(cut.mesh.devices() / cut.mesh.size(cut.replicated));
  for (int id = 0; id < cut.mesh.devices(); ++id) {
    int number = 0;
    for (int d = 0; d < cut.rank; ++d) number = number * cut.blocks(d) + cut.block_index(id, d);
    holders[number].push_back(id);
  }

  std::string text = heading_of(where, names);
  for (const std::vector<int>& ids : holders) {
    grid.cells.push_back(holders_text(kind, ids));
    if (grid.cells.size() < cells) continue;
    for (int d = 0; d < cut.rank - 2; ++d) {
      text += concat(d == 0 ? "[" : "", range_text(where.span_of(d, cut.block_index(ids[0], d))), ", ");
    }
    text += concat(cut.rank > 2 ? ":, :]\n" : "", grid.draw());
    grid.cells.clear();
  }
  return text;
}

}  // namespace meshax::detail
