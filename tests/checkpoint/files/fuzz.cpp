// An input is a zarr.json, and after a zero byte the file of the array's first chunk. A reader may refuse it with a
// meshax::error, and do nothing else: no other exception, no crash, no large allocation.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/manifest.hpp>
#include <meshax/checkpoint/zarr/array_reader.hpp>

namespace {

namespace detail = meshax::detail;

void read_array(std::string_view text, std::string_view stored) {
  const detail::stored_array array{detail::parse_zarr_array(text, "zarr.json")};
  const detail::box chunk = detail::whole(array.chunk_shape);
  detail::box part = detail::intersect(chunk, detail::whole(array.shape));
  for (int d = 0; d < part.shape.rank; ++d) part.shape[d] = detail::lesser(part.shape[d], d < 2 ? 7 : 2);
  std::vector<std::byte> values(detail::byte_size(part.shape, array.type.bytes));
  const auto read = [&](std::uint64_t offset, std::span<std::byte> to) {
    if (offset > stored.size() || to.size() > stored.size() - offset) std::abort();
    std::memcpy(to.data(), stored.data() + offset, to.size());
  };
  detail::array_reader(array).read_chunk({"chunk", read, 0, stored.size()}, chunk,
                                         {part, values.data(), array.type.bytes});
}

/// Mutations would never get past the checksum, so this repairs it.
void read_manifest(std::string_view text) {
  detail::json document = detail::parse_json(text, "zarr.json");
  const auto body = detail::json::json_pointer("/attributes/meshax");
  if (document.contains(body) && document[body].is_object() && document[body].erase("crc32c") != 0) {
    const std::uint32_t checksum = detail::crc32c(document[body].dump());
    document[body]["crc32c"] = checksum;
  }
  detail::parse_manifest(document.dump(), "zarr.json");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view text = input.substr(0, input.find('\0'));
  try {
    text.size() < size ? read_array(text, input.substr(text.size() + 1)) : read_manifest(text);
  } catch (const meshax::error&) {
    return 0;
  }
  return 0;
}
