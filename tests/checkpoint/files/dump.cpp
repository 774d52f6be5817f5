// meshax's side of dump.py.

#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

namespace dump {

using namespace test;
namespace detail = mx::detail;

constexpr mx::restore_options converting{.convert_floats = true};

struct layout {
  grid_mesh mesh;
  bool rows;     // the first dimension is cut over the mesh's first axis
  bool columns;  // the last is cut over its second
};

detail::sharding sharding_of(const layout& how, int rank) {
  detail::sharding cut{detail::access::state(how.mesh).shape, rank};
  const bool rows = how.rows && rank > 0;
  const bool columns = how.columns && rank > (rows ? 1 : 0);
  if (rows) cut.over[0] = {1, {0}};
  if (columns) cut.over[rank - 1] = {1, {1}};
  if (rows != columns) cut.replicated = {1, {rows ? 1 : 0}};
  if (!rows && !columns) cut.replicated = {2, {0, 1}};
  return cut;
}

/// The array, read in the pieces that a GPU takes of a large chunk. Every device of each layout must get the same.
std::string bytes_of(const std::vector<layout>& layouts, const detail::stored_folder& from, const std::string& name,
                     const detail::data_type& type) {
  const detail::stored_array stored = detail::describe_as(from, name, type, converting);
  const auto box_over = [&](const detail::box& part, std::string& bytes) {
    bytes.assign(detail::byte_size(part.shape, type.bytes), '?');
    return detail::host_box{part, reinterpret_cast<std::byte*>(bytes.data()), type.bytes};
  };
  std::string all;
  std::optional<detail::host_box> reference;
  for (const layout& how : layouts) {
    const detail::array_state array = detail::restore_new(
        from, name, type, {detail::access::state(how.mesh), sharding_of(how, stored.shape.rank)}, {}, converting);
    if (!reference) {
      const detail::host_box to = reference.emplace(box_over(detail::whole(stored.shape), all));
      const auto take = [&](const detail::host_box& piece) { to.copy_from(piece); };
      detail::array_reader(stored, take).read({to.part, nullptr, type.bytes});
    }
    for (int id = 0; id < how.mesh.size(); ++id) {
      std::string expected;
      box_over(array.placed().box_of(id), expected).copy_from(*reference);
      CAPTURE(name, id);
      REQUIRE((expected == std::string_view(reinterpret_cast<const char*>(array.locals[id].data), expected.size())));
    }
  }
  return all;
}

mx::checkpoint latest_of_orbax(const fs::path& path, detail::json& found) {
  const mx::checkpoint_series run(path, {.keep = 1});
  const auto mesh = line(2);
  const auto array = mx::shard<by_rows>(mesh, matrix(iota<float>(2), 2, 1));
  found["steps"] = run.steps();
  CHECK_ERROR(run.save(1000, {{"w", array}}), "cannot save step 1000", "is Orbax's");
  CHECK_ERROR(run.roll_back(mesh, 0), "cannot roll back", "is Orbax's");
  const std::optional<mx::checkpoint> latest = run.latest(mesh);
  if (!latest) throw mx::error("no step");
  return *latest;
}

TEST_CASE("dump", "[.dump]") {
  const fs::path path = setting("DUMP_FROM", "");
  const fs::path to = setting("DUMP_TO", "");
  const std::string kind = setting("DUMP_AS", "");
  const auto wanted = std::ranges::find(detail::data_types, kind, &detail::data_type::name);
  const std::vector<layout> layouts{{grid(1, 1), true, true},
                                    {grid(3, 2), true, true},
                                    {grid(3, 2), true, false},
                                    {grid(1, 4), false, true},
                                    {grid(1, 3), false, false}};
  detail::json found{{"arrays", detail::json::object()}, {"errors", detail::json::object()}};
  try {
    const mx::checkpoint saved = kind == "series" ? latest_of_orbax(path, found) : mx::checkpoint(path);
    found["step"] = saved.step().value_or(-1);
    const detail::stored_folder& from = detail::access::state(saved);
    for (const std::string& name : saved.names()) {
      try {
        const detail::data_type type = wanted != detail::data_types.end() ? *wanted : from.describe(name).type;
        const std::string file = std::to_string(found["arrays"].size());
        write_file(to / file, bytes_of(layouts, from, name, type));
        found["arrays"][name] = {{"file", file}, {"type", type.name}, {"shape", saved.extents(name)}};
      } catch (const mx::error& cause) {
        found["errors"][name] = cause.what();
      }
    }
  } catch (const mx::error& cause) {
    found["errors"][""] = cause.what();
  }
  write_file(to / "found.json", found.dump(-1, ' ', false, detail::json::error_handler_t::replace));
}

}  // namespace dump
