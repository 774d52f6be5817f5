#pragma once

#include <array>

#include <meshax/trace/trace_format.hpp>

namespace meshax::detail {

std::string json_string(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code < 0x20) {
      quoted += {'\\', 'u', '0', '0', hex[code / 16], hex[code % 16]};
    } else {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
    }
  }
  return quoted += '"';
}

std::string microseconds(std::int64_t ns) { return concat(ns / 1000, ".", std::to_string(1000 + ns % 1000).substr(1)); }

std::string trace_events(int device, const std::string& device_name, const timeline& line,
                         std::span<const trace_span> spans, std::int64_t origin) {
  // Viewers reserve the id 0, and want thread ids to differ between processes.
  const auto event = [&](std::string_view phase, lane where, std::string_view name) {
    return concat(",\n{\"ph\":\"", phase, "\",\"pid\":", device + 1,
                  ",\"tid\":", (1 << 24) + 3 * device + static_cast<int>(where), ",\"name\":", json_string(name));
  };
  const auto label = [&](std::string_view what, lane where, std::string_view text) {
    return concat(event("M", where, what), R"(,"args":{"name":)", json_string(text), "}}");
  };
  std::string title = concat("device ", device, ": ", device_name);
  if (line.dropped() > 0) title += concat(", without its last ", line.dropped(), " spans");
  std::string text = label("process_name", lane::compute, title);
  if (line.has_streams()) text += label("thread_name", lane::host, "host");
  text += label("thread_name", lane::compute, "compute");
  text += label("thread_name", lane::communication, "communication");
  for (const trace_span& span : spans) {
    const std::int64_t start = std::max(span.start, origin);
    text += concat(event("X", span.where, span.name), ",\"ts\":", microseconds(start - origin),
                   ",\"dur\":", microseconds(std::max(span.stop, start) - start), ",\"args\":{", span.details, "}}");
  }
  return text;
}

}  // namespace meshax::detail
