#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "backend/gpu/links.hpp"

namespace test {

inline const std::string nothing_thrown = message_of([] {});

/// A failure in clean-up has nobody to go to, and the stall guard may make its calls after a job's last check.
inline bool may_fail_quietly(std::string_view name) {
  const std::set<std::string_view> guards{"cudaSetDevice", "cudaThreadExchangeStreamCaptureMode", "cudaStreamQuery",
                                          "ncclCommGetAsyncError"};
  // A free asks whether its stream is being captured.
  if (name == "cudaStreamGetCaptureInfo") return true;
  return name.ends_with("Destroy") || name.ends_with("Release") || name.starts_with("cudaFree") ||
         guards.contains(name);
}

using arm_function = std::function<void()>;

/// Runs `scenario` on a fresh machine once for each call that it makes after `arm()`, with that call failing. The
/// scenario returns the message of what it caught. Returns the names of the calls that were reported.
inline std::set<std::string_view> fail_each_call(const std::function<std::string(const arm_function& arm)>& scenario) {
  sim::reset();
  REQUIRE(scenario([] {}) == nothing_thrown);
  std::set<std::string_view> reported;
  for (const auto& call : sim::calls_by_name()) {
    const std::string_view name = call.first;
    for (std::int64_t n = 1;; ++n) {
      CAPTURE(name, n);
      sim::reset({.seed = static_cast<std::uint64_t>(n)});
      const std::string message = scenario([&] { sim::fail_call(n, name); });
      sim::fail_call(0);
      check_clean();
      if (sim::failed_call().empty()) break;
      if (message == nothing_thrown && may_fail_quietly(name)) continue;
      if (name == "cudaLaunchKernelEx" && message.find("a test's launch") != std::string::npos) continue;
      check_mentions(message, name);
      reported.insert(name);
    }
  }
  return reported;
}

}  // namespace test
