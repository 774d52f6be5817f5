#pragma once

// Restores 1 GiB that safetensors wrote, from the page cache onto two CPU devices, beside its own Python reader.

#include <sys/resource.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include <meshax/checkpoint.hpp>
#include <meshax/cpu.hpp>

#include "timing.hpp"

namespace safetensors_restore {

namespace mx = meshax;

struct halves : mx::axis<"halves"> {};

inline double peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// The bits of each float are its position.
inline void check(const mx::detail::array_state& array) {
  for (int id = 0; id < 2; ++id) {
    const mx::detail::box part = array.placed().box_of(id);
    for (mx::index_t i = 0; i < part.shape.product(); i += 1021) {
      std::int32_t bits = 0;
      std::memcpy(&bits, array.locals[id].data + i * sizeof(bits), sizeof(bits));
      const mx::index_t row = part.start[0] + i / part.shape[1];
      if (bits != (row << 14) + part.start[1] + i % part.shape[1]) throw mx::error("the restored tensor differs");
    }
  }
}

/// Each run has new devices, so that it pays for fresh pages as Python does.
template <class T, class Spec>
double milliseconds(const std::filesystem::path& file) {
  std::vector<double> times;
  for (int run = 0; run < 3; ++run) {
    const auto mesh = mx::make_mesh<halves>(mx::cpu::devices(2));
    const auto start = std::chrono::steady_clock::now();
    const auto array = mx::restore<T, Spec>(mesh, mx::checkpoint(file), "w", {.convert_floats = true});
    times.push_back(bench::milliseconds_since(start));
    if (std::is_same_v<T, float>) check(mx::detail::access::state(array));
  }
  return bench::median(times);
}

/// The figures of memory hold only if the process has had no higher peak before.
inline std::map<std::string, double> measure(const std::filesystem::path& folder, const std::string& python) {
  const std::filesystem::path file = folder / "model.safetensors";
  std::map<std::string, double> figures =
      bench::run_peer(mx::detail::concat("'", python, "' '" SAFETENSORS_PEER "' '", file.native(), "'"));
  if (figures.empty()) return figures;
  const double before = peak_mib();
  figures["safetensors_to_bfloat16_ms"] = milliseconds<mx::bfloat16, mx::spec<halves, mx::none>>(file);
  figures["safetensors_to_bfloat16_extra_mib_per_device"] = (peak_mib() - before - 512) / 2;
  figures["safetensors_rows_ms"] = milliseconds<float, mx::spec<halves, mx::none>>(file);
  figures["safetensors_columns_ms"] = milliseconds<float, mx::spec<mx::none, halves>>(file);
  figures["safetensors_extra_mib_per_device"] = (peak_mib() - before - 1024) / 2;
  figures["restore_speedup_vs_safetensors"] = figures["safetensors_python_ms"] / figures["safetensors_rows_ms"];
  std::filesystem::remove(file);
  return figures;
}

}  // namespace safetensors_restore
