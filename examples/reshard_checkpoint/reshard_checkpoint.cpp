// Restores a matrix as float32, with its rows over the first axis of a mesh, and saves it again. The devices along the
// second axis are replicas, and share the writing. SRC may also be Zarr, safetensors or Orbax's, or a delta, which has
// its arrays whole but of a table only the changes.

#include <array>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include <meshax/checkpoint.hpp>
#include <meshax/with_devices.hpp>

#include "../common/flags.hpp"
#include "../common/text.hpp"

namespace mx = meshax;

struct rows : mx::axis<"rows"> {};
struct replicas : mx::axis<"replicas"> {};

struct arguments {
  std::string source;
  std::string destination;
  std::string array;
  std::array<int, 2> mesh{};
};

std::array<int, 2> parse_mesh(const std::string& text) {
  const std::size_t cross = text.find('x');
  const std::int64_t a = example::parse_integer(text.substr(0, cross)).value_or(0);
  const std::int64_t b = cross == std::string::npos ? 0 : example::parse_integer(text.substr(cross + 1)).value_or(0);
  if (a < 1 || b < 1 || a > mx::cpu::max_devices / b) {
    throw std::invalid_argument("is " + example::excerpt(text) + "; give two positive sizes, as in 4x2, for at most " +
                                std::to_string(mx::cpu::max_devices) + " devices");
  }
  return {static_cast<int>(a), static_cast<int>(b)};
}

constexpr const char* about = "Restores a matrix of a checkpoint onto a mesh as float32, and saves it again.";

std::vector<example::flag> flags_for(arguments& given) {
  constexpr bool required = true;
  return {{"SRC", "DIR", "the checkpoint to read", example::text_into(given.source), required},
          {"DST", "DIR", "the checkpoint to write", example::text_into(given.destination), required},
          {"--array", "NAME", "the matrix to restore", example::text_into(given.array), required},
          {"--mesh", "AxB", "A blocks of rows, with B replicas of each",
           [&given](const std::string& text) { given.mesh = parse_mesh(text); }, required}};
}

template <class Devices>
void reshard(const Devices& devices, const arguments& given) {
  const auto mesh = mx::make_mesh<rows, replicas>(devices, given.mesh);
  const mx::checkpoint source(given.source);
  const auto array = mx::restore<float, mx::spec<rows, mx::none>>(mesh, source, given.array, {.convert_floats = true});

  // With no minimum size, even a small array shows how the replicas share the work.
  const mx::replica_options sharing{.min_slice_bytes = 0};
  mx::save_checkpoint(given.destination, source.step().value_or(0), {{given.array, array}},
                      {.metadata = source.metadata(), .replicas = sharing});

  int device = 0;
  for (const auto& [replica, writes, slice] : mx::replica_slices(array, sharing)) {
    std::printf("device %d (replica %d) wrote ", device++, replica);
    const auto range = [](mx::interval i) { return std::to_string(i.start) + ":" + std::to_string(i.stop); };
    std::puts(writes ? ("[" + range(slice[0]) + ", " + range(slice[1]) + "]").c_str() : "nothing");
  }
}

int main(int argc, char** argv) try {
  arguments given;
  if (!example::parse_flags(argc, argv, about, flags_for(given))) return 0;
  mx::with_devices(given.mesh[0] * given.mesh[1], [&](const auto& devices) { reshard(devices, given); });
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}
