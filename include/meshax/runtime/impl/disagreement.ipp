#pragma once

#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

void fail_disagreement(account a, account b) {
  if (b.device < a.device) std::swap(a, b);
  const bool same = a.operation == b.operation;
  const auto side = [&](const account& end) {
    return concat("device ", end.device, " is in ", end.operation,
                  same && a.bytes != b.bytes ? concat(" with ", end.bytes, " bytes") : "");
  };
  fail("devices disagree: ", side(a), ", but ", side(b),
       same && a.bytes == b.bytes ? " with other axes, groups or options" : "");
}

}  // namespace meshax::detail
