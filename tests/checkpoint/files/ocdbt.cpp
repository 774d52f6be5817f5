// Databases that are built to do harm. python_orbax.py has those that TensorStore writes, whole and damaged.

#include <zstd.h>

#include <meshax/checkpoint/orbax/ocdbt_store.hpp>

#include "checkpoint/folder.hpp"
#include "ocdbt_bytes.hpp"

namespace ocdbt {

using namespace test;
namespace detail = mx::detail;

constexpr std::uint64_t huge = ~std::uint64_t{0} - 1;

std::string one_file(const std::string& path) { return varints({1, path.size(), 0}) + path; }

/// The body of a leaf in which the key "k" is a range of a file.
std::string leaf(const std::string& path, std::uint64_t offset = 1, std::uint64_t size = 3) {
  return detail::concat(varints({0}), one_file(path), varints({1, 1}), "k", varints({size, 1, 0, offset}));
}

struct database {
  line_mesh mesh = line(1);
  folder dir{mesh};

  database() {
    write_file(dir / "outside", "secret");
    write_file(dir / "db/d/data", "abcde");
  }

  std::string read(const std::string& body, std::uint64_t height = 0, std::uint64_t compression = 0) const {
    const std::string node = ocdbt_record(detail::ocdbt_node_magic, varints({0, compression}) + body);
    write_file(dir / "db/d/node", node);
    const std::string config = std::string(16, 'u') + varints({0, 100, 100, 4, 0});
    const std::string version = varints({1, 1, height, 0, 0, node.size(), 1, 0, 0}) + std::string(8, 't');
    write_file(dir / "db/manifest.ocdbt",
               ocdbt_record(detail::ocdbt_manifest_magic,
                            varints({0, 0}) + config + one_file("d/node") + version + varints({0})));
    const detail::ocdbt_store store(std::make_shared<const detail::folder_store>(dir / "db"), {});
    const std::optional<detail::stored_value> value = store.find("k");
    return value ? value->text() : "(absent)";
  }
};

TEST_CASE_METHOD(database, "an OCDBT database cannot lead out of its folder") {
  CHECK(read(leaf("d/data")) == "bcd");
  for (const std::string& path : names{"../outside", "d/../../outside", dir / "outside", std::string("d/data\0", 7)}) {
    CHECK_ERROR(read(leaf(path)), "leads out of the checkpoint");
  }
  fs::create_symlink(dir / "outside", dir / "db/d/link");
  fs::create_directory_symlink("..", dir / "db/up");
  fs::create_symlink("data", dir / "db/d/alias");
  fs::create_symlink("loop", dir / "db/d/loop");
  CHECK_ERROR(read(leaf("d/link")), "d/link is a link that leads out");
  CHECK_ERROR(read(leaf("up/outside")), "up is a link that leads out");
  CHECK_ERROR(read(leaf("d/loop")), "d/loop is a broken link");
  CHECK_ERROR(read(leaf("d")), "not a regular file");
  CHECK(read(leaf("d/alias")) == "bcd");
}

TEST_CASE_METHOD(database, "OCDBT's absurd sizes and shapes are refused") {
  CHECK_ERROR(read(leaf("d/data", 3, 3)), "d/data is truncated", "db/k");
  CHECK_ERROR(read(leaf("d/data", huge, 3)), "d/data is truncated");
  CHECK_ERROR(read(leaf("d/data", 3, huge)), "d/data is truncated");
  CHECK_ERROR(read(varints({0, 0, huge})), "d/node", "entries; the limit is");
  CHECK_ERROR(read(varints({0, 0, 1000000})), "d/node", "too short");
  CHECK_ERROR(read(varints({0, 0, 1, huge})), "d/node", "over the limit of 65535");
  CHECK_ERROR(read(varints({0, 0, 1, 1, 'k', huge, 0})), "d/node", "ends before");
  CHECK_ERROR(read(varints({0, 0, 1, 1, 'k', 1, 1, 0, 0})), "d/node", "data file 0 of 0");
  CHECK_ERROR(read(varints({0, 0, 2, 0, 1, 1, 'k', 'a', 0, 0, 0, 0})), "d/node", "out of order");
  CHECK_ERROR(read(varints({0, 0, 2, 2, 1, 1, 'a', 'k', 0, 0, 0, 0})), "d/node", "shares more");
  CHECK_ERROR(read(varints({0}) + std::string(11, '\x80')), "d/node", "more than 64 bits");
  CHECK_ERROR(read(leaf("d/data") + "x"), "d/node", "goes on");
  CHECK_ERROR(read(leaf("d/data"), 0, 2), "d/node", "compression format 2");

  // This node is its own child.
  const auto parent = [](std::uint64_t size) {
    return varints({1}) + one_file("d/node") + varints({1, 0, 0, 0, 0, size, 0, 0, 0});
  };
  CHECK_ERROR(read(parent(parent(0).size() + 18), 1), "d/node", "height 1 where the tree needs 0");

  // Each key repeats the 60,000 bytes of the first.
  constexpr std::uint64_t count = 20000;
  std::string repeats = varints({0, 0, count});
  for (std::uint64_t i = 1; i < count; ++i) repeats += varints({60000});
  CHECK_ERROR(read(repeats + varints({60000}) + std::string(count, '\0')), "d/node", "bytes in all");

  const std::string zeros(std::size_t{1} << 20, '\0');
  std::string frame(zeros.size(), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), zeros.data(), zeros.size(), 1));
  std::string frames;
  while (frames.size() < 1000 * frame.size()) frames += frame;
  CHECK_ERROR(read(frames, 0, 1), "d/node", "more than the limit");
}

}  // namespace ocdbt
