#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "support/lookup.hpp"

namespace test::tracing {

/// A complete event, from a line of a trace.
struct span {
  std::string text;

  double number(const std::string& key) const {
    const std::size_t at = text.find('"' + key + "\":");
    return at == std::string::npos ? 0 : std::stod(text.substr(at + key.size() + 3));
  }
  long long start() const { return std::llround(number("ts") * 1000); }
  long long stop() const { return start() + std::llround(number("dur") * 1000); }
};

/// The spans on a device's lane whose name starts with `name`.
std::vector<span> spans_of(const std::string& json, int device, const std::string& lane, const std::string& name = "") {
  std::vector<span> found;
  double thread = -1;
  std::istringstream lines(json);
  for (span s; std::getline(lines, s.text);) {
    const auto has = [&](const std::string& part) { return s.text.find(part) != std::string::npos; };
    if (s.number("pid") != device + 1) continue;
    if (has("thread_name") && has('"' + lane + '"')) thread = s.number("tid");
    if (has(R"("ph":"X")") && s.number("tid") == thread && has(R"("name":")" + name)) found.push_back(s);
  }
  return found;
}

/// Every device asks every device for 8 keys, in 2 chunks.
void look_up(const line_mesh& mesh, bool fails = false) {
  mx::shard_map(mesh, [&](auto& device) {
    const mx::trace_scope scope(device, "my \"step\"\n");
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 4, {.chunk_rows = 4});
    mx::ring_lookup(ring, mx::to_device(device, iota<std::int64_t>(mx::index_t{8} * mesh.size())), row_of_key{0});
    if (fails) throw std::runtime_error("too late");
  })();
}

SUITE_CASE("a trace has every chunk and every byte of a lookup, and nothing from before it") {
  const int n = count(3);
  const auto mesh = line(n);
  look_up(mesh);
  const mx::trace trace(mesh);
  look_up(mesh);
  const std::string json = trace.json();
  for (const int id : local_ids(mesh)) {
    CHECK(std::ssize(spans_of(json, id, "compute", "serve keys")) == mx::index_t{2} * n);
    CHECK(std::ssize(spans_of(json, id, "host", "serve keys")) == (platform::on_host ? 0 : 2 * n));
    const auto step = spans_of(json, id, "compute", R"(my \"step\"\u000a")");
    REQUIRE(step.size() == 1);
    for (const span& inner : spans_of(json, id, "compute", "serve keys")) {
      CHECK((step[0].start() <= inner.start() && inner.stop() <= step[0].stop()));
    }
    double sent = 0;
    long long link_free = 0;
    for (const span& transfer : spans_of(json, id, "communication", "ring_lookup")) {
      sent += transfer.number("sent");
      CHECK(std::exchange(link_free, transfer.stop()) <= transfer.start());
    }
    constexpr std::size_t to_each_peer = 8 * (sizeof(std::int64_t) + 4 * sizeof(std::uint32_t));
    std::size_t headers = 0;  // Between processes, one makes a hop for each bit of its distance.
    for (int distance = 1; distance < n; ++distance) headers += std::popcount(static_cast<unsigned>(distance));
    CHECK(sent == static_cast<double>((n - 1) * to_each_peer + headers * sizeof(mx::detail::count_header)));
  }
  CHECK(trace.dropped() == 0);
  CHECK_ERROR(mx::trace(mesh), "already being traced");

  const std::string path = "trace-" + std::to_string(getpid()) + ".json";
  trace.save(path);
  std::ostringstream saved;
  saved << std::ifstream(path).rdbuf();
  CHECK((std::remove(path.c_str()) == 0) == (mesh.first_local() == 0));
  for (int id = 0; id < n && mesh.first_local() == 0; ++id) {
    CHECK(std::ssize(spans_of(saved.str(), id, "compute", "serve keys")) == mx::index_t{2} * n);
  }
  CHECK_ERROR(trace.save("no such folder/trace.json"), "cannot write no such folder/trace.json", "No such file");
}

SUITE_CASE("a trace keeps to its limit, and can be read after a failure") {
  const auto mesh = line(count(2));
  {
    const mx::trace trace(mesh, {.max_spans = 4});
    look_up(mesh);
    CHECK(trace.dropped() > 0);
    CHECK(spans_of(trace.json(), mesh.first_local(), "compute").size() == (platform::on_host ? 4 : 2));
    check_mentions(trace.json(), "without its last");
  }
  const mx::trace trace(mesh);
  CHECK_THROWS(look_up(mesh, true));
  CHECK(spans_of(trace.json(), mesh.first_local(), "compute", "my ").size() == 1);
}

#if defined(MESHAX_TEST_GPU) && __has_include(<nvtx3/nvToolsExt.h>)
std::atomic<int> nvtx_pushes = 0;
std::atomic<int> nvtx_pops = 0;

/// Attaches to NVTX as a profiler does.
int count_ranges(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE_RangePushA] =
      reinterpret_cast<NvtxFunctionPointer>(+[](const char* /*name*/) { return ++nvtx_pushes; });
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(+[] { return ++nvtx_pops; });
  return 1;
}

// NVTX reads this at its first call.
[[maybe_unused]] const bool counts_ranges = (InitializeInjectionNvtx2_fnptr = count_ranges) != nullptr;

SUITE_CASE("NVTX ranges are made only during a trace, and all are closed") {
  if (std::getenv("NVTX_INJECTION64_PATH") != nullptr) {
    WARN("another tool takes the NVTX ranges, so they are not counted");
    return;
  }
  const auto mesh = line(2);
  const int before = nvtx_pushes;
  look_up(mesh);
  CHECK(nvtx_pushes == before);
  const mx::trace trace(mesh, {.max_spans = 0});
  look_up(mesh);
  CHECK(nvtx_pushes > before);
  CHECK(nvtx_pushes == nvtx_pops);
}
#endif

}  // namespace test::tracing
