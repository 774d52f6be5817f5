#pragma once

// The Trace Event Format in JSON, which Perfetto and chrome://tracing open.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <meshax/trace/timeline.hpp>

namespace meshax::detail {

inline constexpr std::string_view trace_opening = R"({"displayTimeUnit":"ns","traceEvents":[)";
inline constexpr std::string_view trace_closing = "\n]}\n";

MESHAX_INLINE std::string json_string(std::string_view text);

/// Written from integers, so that no locale puts a comma in it.
MESHAX_INLINE std::string microseconds(std::int64_t ns);

/// One device's events, one a line, each after a comma. A device is shown as a process, and a lane as a thread.
MESHAX_INLINE std::string trace_events(int device, const std::string& device_name, const timeline& line,
                                       std::span<const trace_span> spans, std::int64_t origin);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/trace/impl/trace_format.ipp>
#endif
