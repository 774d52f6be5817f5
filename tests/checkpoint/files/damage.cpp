#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

namespace damage {

using namespace test;
using mx::detail::json;

struct saved_array {
  line_mesh mesh = line(1);
  folder dir{mesh};
  std::vector<float> values = iota<float>(mx::index_t{6} * 4);

  void save(int zstd_level = 0) const {
    const auto array = mx::shard<by_rows>(mesh, matrix(values, 6, 4));
    mx::save_checkpoint(dir / "saved", 5, {{"w", array}}, {{{"k", "v"}}, {}, zstd_level, 48});
  }

  std::vector<float> restore(const char* name = "saved") const {
    return values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / name), "w"));
  }
};

std::string flipped(std::string bytes, std::size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
  return bytes;
}

TEST_CASE("CRC-32C has the standard check value, with and without the processor's help") {
  CHECK(mx::detail::crc32c("123456789") == 0xe3069283);
  const auto numbers = iota<std::uint32_t>(1000);
  const auto bytes = std::as_bytes(std::span(numbers)).subspan(3);
  CHECK(mx::detail::crc32c(bytes.subspan(21), mx::detail::crc32c(bytes.first(21))) ==
        ~mx::detail::crc32c_by_table(~0U, bytes));
}

TEST_CASE_METHOD(saved_array, "a missing, truncated or bit-flipped chunk is an error that names the file") {
  save(GENERATE(0, 3));
  const fs::path chunk = dir / "saved/w/c.1.0";
  const std::string bytes = read_file(chunk);
  REQUIRE(bytes.size() > 20);
  std::vector<std::string> versions{bytes + '\0'};
  for (std::size_t size = 0; size < bytes.size(); ++size) versions.push_back(bytes.substr(0, size));
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) versions.push_back(flipped(bytes, bit));
  for (const std::string& version : versions) {
    fs::remove(chunk);
    write_file(chunk, version);
    CHECK_ERROR(restore(), chunk.string());
  }
  fs::remove(chunk);
  CHECK_ERROR(restore(), chunk.string() + " is missing");
  REQUIRE(mkfifo(chunk.c_str(), 0600) == 0);
  CHECK_ERROR(restore(), chunk.string() + " is not a regular file");
}

void swap_files(const fs::path& a, const fs::path& b) {
  const fs::path aside = a.string() + ".aside";
  fs::rename(a, aside);
  fs::rename(b, a);
  fs::rename(aside, b);
}

TEST_CASE_METHOD(saved_array, "swapped chunks are an error, also without the manifest") {
  save(GENERATE(0, 3));
  swap_files(dir / "saved/w/c.0.0", dir / "saved/w/c.1.0");
  CHECK_ERROR(restore(), "saved/w/c.0.0 belongs to another place");
  fs::create_directory(dir / "copy");
  fs::copy(dir / "saved/w", dir / "copy/w");
  CHECK_ERROR(restore("copy"), "copy/w/c.0.0 belongs to another place");
}

TEST_CASE_METHOD(saved_array, "no mixture of two checkpoints' files restores") {
  const auto constant = [&](int value) {
    return mx::shard<by_rows>(mesh, matrix(std::vector<float>(4, static_cast<float>(value)), 4, 1));
  };
  for (const int step : {100, 200}) {
    const auto a = constant(step);
    const auto b = constant(-step);
    mx::save_checkpoint(dir / std::to_string(step), step, {{"a", a}, {"b", b}}, {.chunk_bytes = 8});
  }
  auto a = constant(0);
  auto b = constant(0);
  const auto restore_both = [&] { mx::restore(mx::checkpoint(dir / "100"), {{"a", a}, {"b", b}}); };
  const names files{"zarr.json", "a/zarr.json", "a/c.0.0", "a/c.1.0", "b/zarr.json", "b/c.0.0", "b/c.1.0"};
  for (unsigned chosen = 1; chosen + 1 < 1U << files.size(); ++chosen) {
    CAPTURE(chosen);
    const auto swap_chosen = [&] {
      for (std::size_t i = 0; i < files.size(); ++i) {
        if ((chosen >> i & 1) != 0) swap_files(dir / "100" / files[i], dir / "200" / files[i]);
      }
    };
    swap_chosen();
    CHECK_ERROR(restore_both(), "belongs to another");
    swap_chosen();
  }
  restore_both();
  CHECK(values_of(b) == std::vector<float>(4, -100));
  swap_files(dir / "100/a", dir / "100/b");
  CHECK_ERROR(restore_both(), "100/a/zarr.json", "belongs to another array");
}

TEST_CASE_METHOD(saved_array, "an array that has lost its zarr.json keeps its name, and does not restore") {
  save();
  fs::remove(dir / "saved/w/zarr.json");
  write_file(dir / "group/zarr.json", std::string(mx::detail::plain_group_text));
  write_file(dir / "group/inner/w/c/0/0", "a chunk");
  write_file(dir / "group/w/0.0", "a chunk");
  write_file(dir / "group/logs/notes.txt", "no array");
  CHECK(mx::checkpoint(dir / "saved").names() == names{"w"});
  CHECK(mx::checkpoint(dir / "group").names() == names{"inner/w", "w"});
  for (const char* name : {"saved", "group"}) CHECK_ERROR(restore(name), "w/zarr.json is missing");
}

TEST_CASE_METHOD(saved_array, "no flipped bit of the metadata changes what is restored") {
  save();
  const fs::path path = dir / "saved" / GENERATE("zarr.json", "w/zarr.json");
  const std::string bytes = read_file(path);
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    fs::remove(path);
    write_file(path, flipped(bytes, bit));
    bool same = true;
    const std::string message = own_message([&] {
      const mx::checkpoint saved(dir / "saved");
      same = saved.step() == 5 && saved.metadata() == mx::detail::text_map{{"k", "v"}} && restore() == values;
    });
    CAPTURE(bit, message);
    REQUIRE(same);
    REQUIRE((message == "(nothing was thrown)" || message.find(dir.path()) != std::string::npos));
  }
  fs::remove(path);
  CHECK_ERROR(restore(), path.string() + " is missing");
}

TEST_CASE_METHOD(saved_array, "a checkpoint of a later format is refused by its version") {
  save();
  json root = json::parse(read_file(dir / "saved/zarr.json"));
  root["attributes"]["meshax"]["format_version"] = 3;
  write_file(dir / "saved/zarr.json", root.dump());
  CHECK_ERROR(restore(), "format version 3", "newer release");
}

TEST_CASE_METHOD(saved_array, "an array of a later format is refused without its manifest too") {
  save();
  fs::create_directory(dir / "copy");
  fs::copy(dir / "saved/w", dir / "copy/w");
  CHECK(restore("copy") == values);
  json root = json::parse(read_file(dir / "copy/w/zarr.json"));
  root["attributes"]["meshax"]["format_version"] = 3;
  write_file(dir / "copy/w/zarr.json", root.dump());
  CHECK_ERROR(restore("copy"), "copy/w/zarr.json", "format version 3", "newer release");
}

TEST_CASE_METHOD(saved_array, "unknown fields are ignored in the manifest, and in the group only if they allow it") {
  save();
  json root = json::parse(read_file(dir / "saved/zarr.json"));
  json& body = root["attributes"]["meshax"];
  body["tables"]["t"] = {{"optimizer", "sgd"}, {"steps", "1"}};
  body["later"] = body["arrays"]["w"]["later"] = body["tables"]["t"]["later"] = json::array({1, 2});
  body.erase("crc32c");
  const std::uint32_t checksum = mx::detail::crc32c(body.dump());
  body["crc32c"] = checksum;
  root["consolidated_metadata"] = nullptr;
  root["extension"]["must_understand"] = false;
  write_file(dir / "saved/zarr.json", root.dump());
  CHECK(restore() == values);
  root["extension"].erase("must_understand");
  write_file(dir / "saved/zarr.json", root.dump());
  CHECK_ERROR(restore(), "saved/zarr.json", "\"extension\" is not supported");
}

TEST_CASE_METHOD(saved_array, "absurd or unsupported metadata is refused by name") {
  const auto describe = [&](const std::string& changes) {
    json array = json::parse(R"({"zarr_format": 3, "node_type": "array", "data_type": "float32", "shape": [2, 2],
      "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2, 2]}}, "fill_value": 1.5,
      "chunk_key_encoding": {"name": "default"}, "codecs": [{"name": "bytes"}]})");
    array.merge_patch(json::parse(changes));
    write_file(dir / "foreign/w/zarr.json", array.dump());
  };
  describe("{}");
  CHECK(restore("foreign") == std::vector<float>(4, 1.5));

  const auto chunks = [](const std::string& shape) {
    return R"("chunk_grid": {"configuration": {"chunk_shape": )" + shape + "}}";
  };
  const auto shards = [](const std::string& inner) {
    return R"("codecs": [{"name": "sharding_indexed", "configuration": {"codecs": ["bytes"],
              "index_codecs": ["bytes"], "chunk_shape": )" +
           inner + "}}]";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("shape": [4611686018427387904, 4611686018427387904])", "limit of 70368744177664 bytes"},
      {R"("shape": [0, 4611686018427387904])", "limit of 70368744177664 bytes"},
      {R"("shape": [18446744073709551615, 1])", "limit of 2^63 - 1"},
      {R"("shape": [-1, 1])", "whole number"},
      {R"("shape": [1, 1, 1, 1, 1, 1, 1, 1, 1])", "9 dimensions; the limit is 8"},
      {R"("shape": [1000000, 1000000])", "limit of 16777216 files"},
      {R"("shape": [4000000, 4000000], )" + chunks("[100000, 100000]"), "bytes of memory"},
      {chunks("[4294967296, 4294967296]"), "limit of 1099511627776 bytes"},
      {chunks("[0, 2]"), "extent of zero"},
      {chunks("[2]"), "another rank"},
      {chunks("[65536, 65536]") + ", " + shards("[1, 1]"), "limit of 4194304"},
      {shards("[2, 3]"), "do not tile"},
      {R"("attributes": )" + std::string(70, '[') + std::string(70, ']'), "limit is 64"},
      {R"("codecs": ["bytes", {"name": "numcodecs.bz2"}])", "\"numcodecs.bz2\" is not supported; rewrite it"},
      {R"("codecs": ["bytes", "zstd", "gzip"])", "\"gzip\" is not supported after \"zstd\""},
      {R"("codecs": [{"name": "transpose", "configuration": {"order": [0, 9]}}, "bytes"])", "a permutation"},
      {R"("codecs": [{"name": "bytes", "configuration": {"endian": "middle"}}])", "\"middle\""},
      {R"("dimension_names": ["a", "b"], "attributes": {"scale_factor": [1, 2]})", "\"scale_factor\" must be a number"},
      {R"("data_type": "string")", "\"string\""},
      {R"("data_type": "int8", "fill_value": 128)", "range of int8"},
      {R"("zarr_format": 2)", "Zarr v2"},
      {R"("storage_transformers": [{"name": "x"}])", "storage_transformers"},
  };
  for (const auto& [changes, cause] : cases) {
    describe("{" + changes + "}");
    check_mentions(own_message([&] { restore("foreign"); }), "foreign/w", cause);
  }
  fs::resize_file(dir / "foreign/w/zarr.json", std::uintmax_t{1} << 33);
  CHECK_ERROR(restore("foreign"), "limit for metadata");

  describe("{" + shards("[2, 2]") + "}");
  const std::array<std::uint64_t, 4> shard{0, 0, ~std::uint64_t{0} - 7, 16};
  write_file(dir / "foreign/w/c/0/0", {reinterpret_cast<const char*>(shard.data()), sizeof(shard)});
  CHECK_ERROR(restore("foreign"), "w/c/0/0 is damaged", "outside its data");
}

}  // namespace damage
