#pragma once

#include <meshax/checkpoint/first_failure.hpp>

namespace meshax::detail {

void first_failure::attempt(function_ref<void()> work) {
  try {
    work();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!cause_) cause_ = std::current_exception();
  }
}

void first_failure::attempt_on_each(cluster& devices, function_ref<void(int, device_context&)> work) {
  devices.run([&](int i, device_context& device) { attempt([&] { work(i, device); }); });
}

bool first_failure::failed() const {
  const std::lock_guard lock(mutex_);
  return cause_ != nullptr;
}

std::string first_failure::message() const { return describe().data(); }

void first_failure::throw_everywhere(cluster& devices, std::string_view call, index_t culprit, bool as_guilty) const {
  const std::vector<report> reports = gather_from_processes(devices, {call}, describe());
  if (as_guilty) std::rethrow_exception(cause_);
  fail(call, " failed in the process of device ", culprit, ": ", reports[culprit].data());
}

first_failure::report first_failure::describe() const {
  report text{};
  try {
    if (cause_) std::rethrow_exception(cause_);
  } catch (const std::exception& cause) {
    std::string_view(cause.what()).copy(text.data(), text.size() - 1);
  } catch (...) {
    std::string_view("an exception of unknown type").copy(text.data(), text.size() - 1);
  }
  return text;
}

}  // namespace meshax::detail
