#include <meshax/checkpoint/entry_exchange.hpp>
#include <meshax/checkpoint/zarr/row_stream.hpp>

#include "checkpoint/folder.hpp"

namespace folders {

using namespace test;

struct one_array {
  line_mesh mesh = line(2);
  folder dir{mesh};
  std::vector<float> values = iota<float>(mx::index_t{8} * 3);
  mx::sharded_array<float, by_rows, line_mesh> array = mx::shard<by_rows>(mesh, matrix(values, 8, 3));
  mx::checkpoint_items items{{"w", array}};
};

TEST_CASE("saved on 64 devices, a copy of the folder restores on 2 and 3") {
  const auto mesh = grid(16, 4);
  const folder dir(mesh);
  const auto values = iota<float>(mx::index_t{150} * 9);
  const auto array = mx::shard<by_rows>(mesh, matrix(values, 150, 9));
  mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, {.replicas = {.min_slice_bytes = 0}});
  fs::copy(dir / "saved", dir / "another name", fs::copy_options::recursive);
  fs::remove_all(dir / "saved");
  for (const int count : {2, 3}) {
    CHECK(values_of(mx::restore<float, by_rows>(line(count), mx::checkpoint(dir / "another name/"), "w")) == values);
  }
}

TEST_CASE("the entries of several tables reach their owners in pieces") {
  using list = std::vector<std::byte>;
  const auto list_of = [](int table, int from, int to) {
    // Devices 0 and 2 have nothing for each other, and one list fills several posts.
    const int bytes = from + to == 2 || table == 1 ? 0 : from == 1 && to == 2 ? 3000001 : 5 + table + from;
    list made(bytes);
    for (int i = 0; i < bytes; ++i) made[i] = static_cast<std::byte>(i % 251 + table + 3 * from + 9 * to);
    return made;
  };
  const auto mesh = line(3);
  mx::detail::cluster& all = *mx::detail::access::state(mesh).devices;
  std::vector<int> right(3);
  all.run([&](int id, mx::detail::device_context& device) {
    const mx::detail::device_group ring = all.everyone(id);
    std::array<std::array<list, 3>, 3> lists;
    std::vector<mx::detail::routed_entries> columns(3, {&ring});
    for (int t = 0; t < 3; ++t) {
      for (int to = 0; to < 3; ++to) columns[t].lists.push_back(&(lists[t][to] = list_of(t, id, to)));
    }
    mx::detail::exchange_entries(device, {"a test"}, ring, columns, /*failed=*/false);
    for (int t = 0; t < 3; ++t) {
      for (int from = 0; from < 3; ++from) right[id] += lists[t][from] == list_of(t, from, id) ? 1 : 0;
    }
  });
  CHECK(right == std::vector{9, 9, 9});
  CHECK(mesh.traffic_of(2).bytes_received == 2 * std::uint64_t{3000001});
}

TEST_CASE_METHOD(one_array, "a reader opens only the chunks that meet its box") {
  mx::save_checkpoint(dir / "saved", 0, items, {.chunk_bytes = 24});
  for (const char* chunk : {"c.0.0", "c.3.0"}) REQUIRE(fs::remove(dir / "saved/w" / chunk));
  const mx::detail::stored_array stored = mx::detail::stored_folder(dir / "saved").describe("w");
  std::vector<float> rows(9);
  mx::detail::array_reader(stored).read({{{2, {3, 0}}, {2, {3, 3}}}, mx::detail::as_bytes(rows.data()), sizeof(float)});
  CHECK(std::ranges::equal(rows, std::span(values).subspan(9, 9)));
}

TEST_CASE_METHOD(one_array, "a stream gives any range of rows in any pieces, whatever the chunks") {
  mx::save_checkpoint(dir / "rows", 0, items, {.chunk_bytes = 24});
  mx::save_checkpoint(dir / "zstd", 0, items, {.zstd_level = 1});
  mx::save_checkpoint(dir / "columns", 0, items, {.chunk_bytes = 8});
  mx::save_safetensors(dir / "seekable", items);
  for (const std::string& name : dir.entries()) {
    const mx::detail::stored_array stored = mx::detail::stored_folder(dir / name).describe("w");
    for (const mx::interval rows : {mx::interval{0, 8}, {1, 7}, {3, 4}, {5, 5}}) {
      for (const mx::index_t piece : {1, 3, 8}) {
        CAPTURE(name, rows.start, piece);
        mx::detail::row_stream stream(stored, rows);
        std::vector<float> read(3 * rows.size());
        for (mx::index_t first = 0; first < rows.size(); first += piece)
          stream.read(std::min(piece, rows.size() - first), mx::detail::as_bytes(&read[3 * first]));
        CHECK(std::ranges::equal(read, std::span(values).subspan(3 * rows.start, read.size())));
      }
    }
  }
}

TEST_CASE_METHOD(one_array, "a save never overwrites, and makes the folders above it") {
  fs::create_directory(dir / "empty");
  mx::save_checkpoint(dir / "empty/", 1, items);
  mx::save_checkpoint(dir / "a/b/c", 2, items);
  write_file(dir / "file", "mine");
  for (const char* taken : {"empty", "a", "file"}) {
    CHECK_ERROR(mx::save_checkpoint(dir / taken, 3, items), taken, "already exists");
  }
  CHECK_ERROR(mx::save_checkpoint(dir / "file/below", 3, items), "Not a directory");
  CHECK(mx::checkpoint(dir / "empty").step() == 1);
  CHECK(mx::checkpoint(dir / "a/b/c").step() == 2);
  CHECK(dir.entries() == names{"a", "empty", "file"});
  CHECK_ERROR(mx::checkpoint(dir / "nothing"), "no checkpoint at", "nothing");
  CHECK_ERROR(mx::checkpoint(dir / "a"), "no checkpoint at");
}

TEST_CASE_METHOD(one_array, "a name cannot lead out of the folder") {
  mx::save_checkpoint(dir / "outside", 0, items);
  write_file(dir / "foreign/zarr.json", std::string(mx::detail::plain_group_text));
  fs::create_directory_symlink(dir / "outside/w", dir / "foreign/link");
  const mx::checkpoint foreign(dir / "foreign");
  for (const std::string& name :
       names{"", "..", "../outside/w", "a/../../w", dir / "outside/w", "w/", "./w", "a\\b", std::string("w\0x", 3)}) {
    CHECK_ERROR(mx::save_checkpoint(dir / "saved", 0, {{name, array}}), "is not an array name");
    CHECK_ERROR(mx::restore(foreign, {{name, array}}), "is not an array name");
  }
  CHECK_ERROR(mx::restore(foreign, {{"link", array}}), "is a link");
  CHECK(foreign.names().empty());
  CHECK(dir.entries() == names{"foreign", "outside"});
}

TEST_CASE_METHOD(one_array, "a save refuses bad arguments before it writes") {
  const auto refuses = [&](const mx::checkpoint_items& given, const mx::save_options& options, const char* cause) {
    CHECK_ERROR(mx::save_checkpoint(dir / "saved", 0, given, options), cause);
  };
  const auto elsewhere = mx::empty<float, by_rows>(line(1), {1, 1});
  refuses({}, {}, "is empty");
  refuses({{"w", array}, {"w", array}}, {}, "used twice");
  refuses({{"w", array}, {"w/x", array}}, {}, "both an array and the folder");
  refuses({{"zarr.json", array}}, {}, "reserved");
  refuses({{"_METADATA", array}}, {}, "reserved");
  refuses({{"a\nb", array}}, {}, "control characters");
  refuses({{"caf\xe9", array}}, {}, "UTF-8");
  refuses({{std::string(241, 'w'), array}}, {}, "at most 240");
  refuses({{"w", array}, {"v", elsewhere}}, {}, "different sets of devices");
  refuses(items, {.metadata = {{"key", "\xff"}}}, "UTF-8");
  refuses(items, {.metadata = {{"key", std::string(mx::detail::max_metadata_bytes, 'x')}}}, "limit");
  refuses(items, {.zstd_level = 23}, "zstd_level is 23");
  refuses(items, {.chunk_bytes = 0}, "chunk_bytes");
  refuses(items, {.buffer_bytes = 0}, "buffer_bytes");
  CHECK_ERROR(mx::save_checkpoint(dir / "saved", -1, items), "step is -1");
  CHECK_ERROR(mx::save_checkpoint("", 0, items), "path is empty");
  for (const char* unfinished : {".meshax-partial-step_1-1", "run.orbax-checkpoint-tmp"}) {
    CHECK_ERROR(mx::save_checkpoint(dir / unfinished, 0, items), unfinished, "is reserved");
  }
  array = mx::empty<float, by_rows>(line(1), {1, 1});
  refuses(items, {}, "other devices");
  CHECK(dir.entries().empty());
}

TEST_CASE_METHOD(one_array, "a save fills an empty folder without replacing it") {
  fs::create_directories(dir / "volume/lost+found");
  fs::create_directory_symlink(dir / "volume", dir / "link");
  mx::save_checkpoint_async(dir / "link", 1, items).wait();
  CHECK(dir.entries("volume") == names{"_METADATA", "lost+found", "w", "zarr.json"});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / "volume"), "w")) == values);
}

}  // namespace folders
