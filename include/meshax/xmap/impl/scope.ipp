#pragma once

#include <numeric>

#include <meshax/xmap/scope.hpp>

namespace meshax::detail {

void logical_axis::note(index_t size, int position) {
  require(declared == dynamic_size || size == declared, "xmap: axis ", name, " is declared with size ", declared,
          ", but has ", size, " indices in input ", position);
  if (extent < 0) {
    extent = size;
    input = position;
  }
  require(extent == size, "xmap: axis ", name, " has ", extent, " indices in input ", input, " and ", size,
          " in input ", position);
}

void logical_axis::note_starts(std::vector<index_t> given, int position) {
  if (starts.empty()) starts = given;
  for (std::size_t i = 0; i + 1 < given.size(); ++i) {
    require(starts[i + 1] == given[i + 1], "xmap: block ", i, " of the ragged axis ", name, " has ",
            given[i + 1] - given[i], " indices in input ", position, " and ", starts[i + 1] - starts[i],
            " in an earlier one; give both the same lengths with reshard");
  }
}

int logical_axis::owner(int devices, index_t index) const {
  if (starts.empty()) return block_owner(extent, devices, index);
  return static_cast<int>(std::ranges::upper_bound(starts, index) - starts.begin()) - 1;
}

logical_axis xmap_scope::across(std::string_view name, const axis_list& over, index_t length, bool may_differ) const {
  logical_axis line{.name = name, .over = over, .extent = length * devices(over)};
  if (!may_differ || devices(over) == 1) return line;
  line.starts = self->context.gather_on_host({"the lengths of a named axis"}, self->group(over),
                                             std::span<const index_t>(&length, 1));
  line.starts.insert(line.starts.begin(), 0);
  std::partial_sum(line.starts.begin(), line.starts.end(), line.starts.begin());
  line.extent = line.starts.back();
  return line;
}

}  // namespace meshax::detail
