#pragma once

// Restores of 1 GiB that Orbax saved with its defaults, from the page cache, beside Orbax's own.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include <meshax/array/to_host.hpp>
#include <meshax/checkpoint.hpp>
#include <meshax/cpu.hpp>

#include "timing.hpp"

namespace orbax_restore {

namespace mx = meshax;
namespace fs = std::filesystem;
using figures = std::map<std::string, double>;

struct rows : mx::axis<"rows"> {};

inline double status_mib(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kib = 0; word == field && status >> kib) return kib / 1024;
  }
  throw mx::error("/proc/self/status has no " + field);
}

/// A .npy file ends with its elements.
inline std::vector<float> read_values(const fs::path& path) {
  std::vector<float> values(std::size_t{1} << 28);
  const auto bytes = static_cast<std::streamsize>(values.size() * sizeof(float));
  std::ifstream(path, std::ios::binary)
      .seekg(-bytes, std::ios::end)
      .read(reinterpret_cast<char*>(values.data()), bytes);
  return values;
}

/// Restores "w" by rows. `results` has Orbax's time as NAME_theirs_ms.
inline void time_layout(const std::string& name, const fs::path& path, const std::vector<float>& values,
                        figures& results) {
  for (const int devices : {2, 8}) {
    std::vector<double> times;
    double extra = 0;
    for (int run = 0; run < 3; ++run) {
      // A new mesh has no memory to use again, and neither has Orbax.
      const auto mesh = mx::make_mesh<rows>(mx::cpu::devices(devices));
      malloc_trim(0);
      std::ofstream("/proc/self/clear_refs") << "5";  // resets the peak
      const double before = status_mib("VmRSS:");
      const auto start = std::chrono::steady_clock::now();
      const auto array = mx::restore<float, mx::spec<rows, mx::none>>(mesh, mx::checkpoint(path), "w");
      times.push_back(bench::milliseconds_since(start));
      extra = std::max(extra, (status_mib("VmHWM:") - before - 1024) / devices);
      if (run == 0 && !std::ranges::equal(mx::to_host(array).to_vector(), values)) throw mx::error(name + " differs");
    }
    const std::string ours = mx::detail::concat(name, "_on_", devices);
    results[ours + "_ms"] = bench::median(times);
    results[ours + "_speedup"] = results.at(name + "_theirs_ms") / bench::median(times);
    results[ours + "_extra_mib_a_device"] = extra;
  }
}

inline void measure(const fs::path& folder, const std::string& python, figures& results) {
  results.merge(bench::run_peer(mx::detail::concat("'", python, "' '" ORBAX_RESTORE_PEER "' '", folder.native(), "'")));
  if (!results.contains("orbax_whole_theirs_ms")) return;
  const std::vector<float> values = read_values(folder / "values.npy");
  fs::remove(folder / "values.npy");
  for (const std::string layout : {"whole", "sharded"}) {
    time_layout("orbax_" + layout, folder / layout, values, results);
    fs::remove_all(folder / layout);
  }
}

}  // namespace orbax_restore
