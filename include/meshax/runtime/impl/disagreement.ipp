#pragma once

#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

std::string disagreement_text(account a, account b) {
  if (b.device < a.device) std::swap(a, b);
  const bool same = a.operation == b.operation;
  const auto side = [&](const account& end) {
    return concat("device ", end.device, " is in ", end.operation,
                  same && a.bytes != b.bytes ? concat(" with ", end.bytes, " bytes") : "");
  };
  const std::string_view advice = a.advice.empty() ? b.advice : a.advice;
  return concat(
      "devices disagree: ", side(a), ", but ", side(b),
      same && a.bytes == b.bytes ? " with other axes, groups or options" : "",
      (a.operation == restore_call) != (b.operation == restore_call) ? concat("; ", unshared_folder_hint) : "",
      same && !advice.empty() ? concat("; ", advice) : "");
}

void fail_disagreement(account a, account b) { fail(disagreement_text(std::move(a), std::move(b))); }

std::string circle_text(const account& self, const account& other, bool differs, int devices) {
  if (differs) return disagreement_text(self, other);
  return concat("devices disagree: device ", self.device, " is in ", self.operation, " and device ", other.device,
                " is in ", other.operation, ", but ", devices, " devices wait for each other in a circle");
}

}  // namespace meshax::detail
