#include <complex>

#include "child.hpp"
#include "system_calls.hpp"

namespace safetensors {

using namespace test;
namespace detail = mx::detail;

std::string file_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return detail::concat(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)), header, data);
}

struct model {
  line_mesh mesh = line(2);
  folder dir{mesh};
  std::vector<float> values = iota<float>(mx::index_t{4} * 3);
  mx::sharded_array<float, by_rows, line_mesh> array = mx::shard<by_rows>(mesh, matrix(values, 4, 3));
  mx::checkpoint_items items{{"a", array}, {"b", array}};
  std::string first = "model-00001-of-00002.safetensors";
  std::string second = "model-00002-of-00002.safetensors";

  std::vector<float> restore(const fs::path& path, const char* name = "a") const {
    return values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / path), name));
  }
};

TEST_CASE_METHOD(model, "a safetensors file of any other length is an error that names it") {
  mx::save_safetensors(dir / "m.safetensors", items);
  const std::string bytes = read_file(dir / "m.safetensors");
  const mx::checkpoint opened(dir / "m.safetensors");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    write_file(dir / "m.safetensors", bytes.substr(0, size));
    CHECK_ERROR(restore("m.safetensors"), "m.safetensors is truncated");
  }
  CHECK_ERROR(mx::restore(opened, items), "m.safetensors has changed");
  write_file(dir / "m.safetensors", bytes + ' ');
  CHECK_ERROR(restore("m.safetensors"), "m.safetensors is damaged");
}

TEST_CASE_METHOD(model, "a bad safetensors header is refused with its cause") {
  const auto entry = [](const char* name, const char* type, const char* shape, const char* range) {
    return detail::concat("\"", name, R"(":{"dtype":")", type, R"(","shape":)", shape, R"(,"data_offsets":)", range,
                          "}");
  };
  const auto with = [&](const std::string& other) {
    return file_of(detail::concat("{", entry("a", "F32", "[1,1]", "[0,4]"), ",", other, "}"), std::string(8, '\0'));
  };
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
           {std::string(8, '\xff') + "{}", "the limit is 100000000"},
           {file_of("[]", ""), "not a JSON object"},
           {file_of("{\"a\":", ""), "not valid JSON"},
           {with(entry("b", "F32", "[1]", "[2,6]")), "overlap"},
           {with(entry("b", "F16", "[1]", "[6,8]")), "leave a gap"},
           {with(entry("a", "F32", "[1,1]", "[4,8]")), "leave a gap"},
           {with(entry("b", "F32", "[1]", "[8,4]")), "a start and a later end"},
           {with(entry("b", "F32", "[1]", "[4,9223372036854775807]")), "is truncated"},
           {with(R"("__metadata__":{"k":1})"), "must be a string"}}) {
    write_file(dir / "m.safetensors", bytes);
    check_mentions(own_message([&] { restore("m.safetensors"); }), "m.safetensors", cause);
  }
  // These concern one tensor.
  for (const auto& [other, cause] : std::vector<std::pair<std::string, std::string>>{
           {entry("b", "F8_E4M3", "[2,2]", "[4,8]"), "\"F8_E4M3\" is not supported"},
           {entry("b", "", "[1,1]", "[4,8]"), "\"\" is not supported"},
           {entry("b", "F32", "[2,1]", "[4,8]"), "needs 8"},
           {entry("b", "F32", "[4611686018427387905,4]", "[4,8]"), "over the limit"},
           {entry("b", "F32", "[1,1,1,1,1,1,1,1,1]", "[4,8]"), "9 dimensions"}}) {
    write_file(dir / "m.safetensors", with(other));
    CHECK(restore("m.safetensors") == std::vector{0.0F});
    check_mentions(own_message([&] { restore("m.safetensors", "b"); }), "m.safetensors, tensor \"b\"", cause);
  }
}

TEST_CASE_METHOD(model, "a lost shard takes only its own tensors") {
  mx::save_safetensors(dir / "m", items, {.shard_bytes = 1});
  CHECK(restore("m/model.safetensors.index.json", "b") == values);
  fs::copy_file(dir / "m" / first, dir / "m" / second, fs::copy_options::overwrite_existing);
  CHECK_ERROR(restore("m", "b"), second + " lacks the tensor \"b\"");
  fs::resize_file(dir / "m" / second, 100);
  CHECK_ERROR(restore("m", "b"), second + " is truncated");
  fs::remove(dir / "m" / second);
  CHECK_ERROR(restore("m", "b"), second + " is missing");
  CHECK(mx::checkpoint(dir / "m").names() == names{"a", "b"});
  CHECK(restore("m") == values);
  fs::remove(dir / "m/model.safetensors.index.json");
  CHECK_ERROR(restore("m"), "its index is missing");
  CHECK(restore(fs::path("m") / first) == values);
}

TEST_CASE_METHOD(model, "a folder opens its one model, and does not guess among several") {
  mx::save_safetensors(dir / "m/adapter.safetensors", items);
  write_file(dir / "m/config.json", "{}");
  write_file(dir / "m/._adapter.safetensors", "what macOS adds");
  CHECK(restore("m") == values);
  mx::save_safetensors(dir / "m/adapter.fp16.safetensors", items);
  CHECK_ERROR(restore("m"), "adapter.fp16.safetensors", "open the file that you mean");
  mx::save_safetensors(dir / "m/model.safetensors", {{"c", array}});
  CHECK(restore("m", "c") == values);
}

TEST_CASE_METHOD(model, "links lead into Hugging Face's blobs, and nowhere else") {
  mx::save_safetensors(dir / "outside", items, {.shard_bytes = 1});
  const fs::path repository = dir / "models--us--ours";
  const fs::path snapshot = repository / "snapshots/0123/unet";
  fs::create_directories(snapshot);
  fs::create_directories(repository / "blobs");
  for (const std::string& name : dir.entries("outside")) {
    const std::string blob = std::to_string(detail::crc32c(name));
    fs::copy_file(dir / "outside" / name, repository / "blobs" / blob);
    fs::create_symlink(fs::path("../../../blobs") / blob, snapshot / name);
  }
  fs::create_directory_symlink(snapshot, dir / "latest");
  for (const fs::path& path :
       {snapshot, snapshot / "model.safetensors.index.json", snapshot / second, dir / "latest"}) {
    CHECK(restore(path, "b") == values);
  }
  fs::remove(fs::canonical(snapshot / first));
  CHECK_ERROR(restore(snapshot), first + " is a broken link");
  fs::remove(snapshot / second);
  fs::create_symlink(dir / "outside" / second, snapshot / second);
  CHECK_ERROR(restore(snapshot, "b"), second + " is a link that leads out");

  for (const std::string& name : {detail::concat("../outside/", first), (dir / "outside" / first).native()}) {
    write_file(dir / "m/model.safetensors.index.json", detail::concat(R"({"weight_map":{"a":")", name, "\"}}"));
    CHECK_ERROR(restore("m"), "index.json", "not the name of a file in the same folder");
  }
  fs::create_symlink(dir / "outside" / first, dir / "m/model.safetensors");
  CHECK_ERROR(restore("m"), "leads out");
}

TEST_CASE("a device reads only its own bytes of a chunk that is stored as it is") {
  const detail::stored_array array{{detail::data_type_of<float>(), {2, {6, 4096}}, {2, {6, 4096}}}};
  const auto values = iota<float>(array.shape.product());
  const auto bytes = std::as_bytes(std::span(values));
  for (const detail::box& part : {detail::box{{2, {2, 0}}, {2, {3, 4096}}}, {{2, {1, 1024}}, {2, {4, 100}}}}) {
    std::size_t taken = 0;
    const auto read = [&](std::uint64_t offset, std::span<std::byte> to) {
      std::ranges::copy(bytes.subspan(offset, to.size()), to.begin());
      taken += to.size();
    };
    std::vector<float> found(part.shape.product());
    detail::array_reader(array).read_chunk({"w", read, 0, bytes.size()}, detail::whole(array.shape),
                                           {part, reinterpret_cast<std::byte*>(found.data()), sizeof(float)});
    CHECK(taken == found.size() * sizeof(float));
    CHECK(found.back() == values[(part.start[0] + part.shape[0] - 1) * 4096 + part.start[1] + part.shape[1] - 1]);
  }
}

TEST_CASE_METHOD(model, "save_safetensors refuses what the format cannot hold, and never overwrites") {
  const auto refuses = [&](const mx::checkpoint_items& given, const mx::safetensors_options& options,
                           const char* cause) { CHECK_ERROR(mx::save_safetensors(dir / "m", given, options), cause); };
  const auto pairs = mx::empty<std::complex<double>, by_rows>(mesh, {1, 1});
  refuses({{"w", pairs}}, {}, "complex128");
  refuses({{"w", array}, {"w", array}}, {}, "used twice");
  refuses({{"__metadata__", array}}, {}, "reserved");
  refuses({{"\xff", array}}, {}, "UTF-8");
  refuses(items, {.shard_bytes = 0}, "shard_bytes");
  CHECK(dir.entries().empty());
  write_file(dir / "file.safetensors", "mine");
  fs::create_directory(dir / "folder.safetensors");
  for (const std::string& name : dir.entries()) CHECK_ERROR(mx::save_safetensors(dir / name, items), "already exists");
  CHECK(read_file(dir / "file.safetensors") == "mine");
}

TEST_CASE("SIGKILL at any call of save_safetensors leaves all of it or nothing that opens") {
  const folder dir(line(1));
  const std::string name = GENERATE("m.safetensors", "new", "existing");
  const auto values = iota<float>(mx::index_t{4} * 3);
  const auto save = [&] {
    const auto array = mx::shard<by_rows>(line(2), matrix(values, 4, 3));
    mx::save_safetensors(dir / name, {{"a", array}, {"b", array}}, {.shard_bytes = 1});
  };
  int unfinished = 0;
  for (int point = 0, status = 1; status != 0; ++point) {
    CAPTURE(name, point);
    for (const std::string& entry : dir.entries()) fs::remove_all(dir / entry);
    if (name == "existing") fs::create_directory(dir / name);
    status = status_of_child([&] {
      system_calls::arm(system_calls::fault::kill, point);
      save();
      return 0;
    });
    REQUIRE((status == 0 || WIFSIGNALED(status)));
    if (own_message([&] { const mx::checkpoint opened(dir / name); }) != "(nothing was thrown)") {
      ++unfinished;
      save();
      REQUIRE(dir.entries() == names{name});
    }
    for (const char* array : {"a", "b"}) {
      REQUIRE(values_of(mx::restore<float, by_rows>(line(1), mx::checkpoint(dir / name), array)) == values);
    }
  }
  CHECK(unfinished > 5);
}

}  // namespace safetensors
