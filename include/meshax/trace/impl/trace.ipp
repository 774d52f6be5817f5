#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <system_error>

#include <meshax/trace/trace.hpp>
#include <meshax/trace/trace_format.hpp>

namespace meshax {

trace::~trace() {
  try {
    each_device([&](int i, detail::device_context& device) {
      if (device.tracing() == lines_[i].get()) device.trace_to(nullptr);
    });
  } catch (...) {
    // This is a body. The devices share the timelines, and go on filling them up to their limit.
    lines_.clear();
  }
}

std::uint64_t trace::dropped() const {
  std::vector<std::uint64_t> counts(lines_.size());
  each_device([&](int i, detail::device_context& /*device*/) { counts[i] = lines_[i]->dropped(); });
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

std::string trace::json() const {
  return detail::concat(detail::trace_opening, local_events().substr(1), detail::trace_closing);
}

void trace::save(const std::string& path) const {
  const std::string mine = local_events();
  file out(path, devices_->first_local() == 0);
  out.write(detail::trace_opening);
  out.write(std::string_view(mine).substr(1));
  if (!devices_->all_local()) {
    devices_->run([&](int /*i*/, detail::device_context& device) { collect(device, mine, out); });
  }
  out.write(detail::trace_closing);
  out.close();
}

trace::file::file(std::string path, bool wanted) : path_(std::move(path)) {
  if (wanted) handle_.reset(std::fopen(path_.c_str(), "wb"));
  note(!wanted || handle_);
}

void trace::file::close() {
  if (handle_) note(std::fclose(handle_.release()) == 0);
  detail::require(error_ == 0, "trace::save: cannot write ", path_, ": ", std::generic_category().message(error_));
}

void trace::start(const trace_options& options) {
  each_device([](int /*i*/, detail::device_context& device) {
    detail::require(device.tracing() == nullptr, "these devices are already being traced");
  });
  devices_->run([&](int i, detail::device_context& device) {
    device.synchronize();
    lines_[i] = std::make_shared<detail::timeline>(device.link().make_timer(), options.max_spans);
    // Machines' clocks differ, so each counts from a barrier. The first one absorbs the skew and connects.
    const char nothing = 0;
    for (int round = 0; round < 2 && !devices_->all_local(); ++round) {
      device.gather_on_host({"starting a trace"}, devices_->everyone(device.id()), std::span(&nothing, 1));
    }
  });
  origin_ = detail::now_ns();
  each_device([&](int i, detail::device_context& device) { device.trace_to(lines_[i]); });
}

void trace::each_device(detail::function_ref<void(int, detail::device_context&)> work) const {
  const detail::run_failure failure = devices_->threads().run(
      [&](int i) { devices_->local(i).backend()->as_current([&] { work(i, devices_->local(i)); }); });
  if (failure.cause) std::rethrow_exception(failure.cause);
}

std::string trace::local_events() const {
  std::vector<std::string> texts(lines_.size());
  each_device([&](int i, detail::device_context& device) {
    // Not a stream_watchdog: a GPU may still be working off its stream after the link has failed.
    const detail::deadline limit(device.options().deadline);
    const auto watch = [&] { limit.check("waiting for the traced work: a kernel or a peer has stalled"); };
    texts[i] =
        detail::trace_events(device.id(), device.backend()->name(), *lines_[i], lines_[i]->resolved(watch), origin_);
  });
  std::string all;
  for (const std::string& text : texts) all += text;
  return all;
}

void trace::collect(detail::device_context& device, const std::string& mine, file& out) const {
  const detail::operation op{"trace::save"};
  const std::uint64_t length = mine.size();
  const auto lengths = device.gather_on_host(op, devices_->everyone(device.id()), std::span(&length, 1));
  // The texts flow up a binomial tree, in pieces, so that no process meets all the others or holds all their texts.
  constexpr std::uint64_t piece = 8 << 20;
  const int me = device.id();
  const int below = me == 0 ? devices_->size() : std::min(me & -me, devices_->size() - me);
  std::string waiting = me == 0 ? "" : mine;
  const auto pass_on = [&](std::size_t least) {
    for (; waiting.size() >= least; waiting.erase(0, piece)) {
      const std::string_view text = std::string_view(waiting).substr(0, piece);
      me == 0 ? out.write(text) : void(device.gather_on_host<char>(op, {{me & (me - 1), me}, 1}, text));
    }
  };
  for (int child = 1; child < below; child *= 2) {
    const auto first = lengths.begin() + me + child;
    std::uint64_t left = std::accumulate(first, first + std::min(child, below - child), std::uint64_t{0});
    for (; left > 0; left -= std::min(left, piece)) {
      pass_on(piece);
      const std::string blank(std::min(left, piece), ' ');
      waiting.append(device.gather_on_host<char>(op, {{me, me + child}, 0}, blank).data() + blank.size(), blank.size());
    }
  }
  pass_on(1);
}

}  // namespace meshax
