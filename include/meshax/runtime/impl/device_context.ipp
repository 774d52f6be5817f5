#pragma once

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

void stream_watchdog::operator()() const {
  link_.check_health();
  if (!limit_.passed()) return;
  const std::string waiting = concat("waiting for ", awaited_, link_.awaited(), ": a kernel or a peer has stalled");
  link_.give_up(limit_.complaint(waiting));
  limit_.expire(waiting);
}

void device_context::download(std::byte* host, const std::byte* from, std::size_t bytes) {
  const traced span(tracing(), "download");
  if (bytes == 0) return check_link();
  // A failed link lets the stream go on with whatever it has, which no late read may get.
  later_.ride_with(*backend_, [&] {
    backend_->download(host, from, bytes, watch());
    check_link();
  });
}

void device_context::synchronize() {
  const traced span(tracing(), "synchronize");
  later_.ride_with(*backend_, [&] {
    backend_->synchronize(watch());
    check_link();
  });
}

void device_context::release_unused_memory() {
  backend_->release_unused_memory(watch());
  check_link();
}

void device_context::check_link() {
  const auto held = rounds_.hold();
  link_->check_health();
}

void device_context::refuse_foreign(std::string_view what) const {
  const int user = running_device()->id();
  fail(what, " of device ", id_, " was used in the body of another device, number ", user,
       user == id_ ? " of another set" : "",
       "; give each device its own with per_device, and reach it as values[device]");
}

void device_context::require_nothing_pending() {
  if (pending_ <= 0) return;
  rounds_.forget();
  link_->abandon();
  fail("the body left a collective unfinished; call wait() on every pending before the body returns");
}

}  // namespace meshax::detail
