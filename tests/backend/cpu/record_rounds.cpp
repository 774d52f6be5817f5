// All members of a group take their rounds in step, on one thread.

#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include <meshax/runtime/record_rounds.hpp>

#include "support/machine.hpp"

namespace test::record_rounds {

namespace detail = mx::detail;
using records = std::vector<int>;

/// Every member's `all`, of `length` ints.
std::vector<records> exchanged(const std::vector<records>& mine, std::size_t length,
                               const std::vector<mx::index_t>& starts = {}) {
  const int n = static_cast<int>(mine.size());
  const detail::device_group first{iota<int>(n), 0};
  std::vector<detail::device_group> groups(n, first);
  std::vector<records> all(n, records(length));
  std::vector<std::vector<std::byte>> scratch(n);
  std::vector<detail::record_rounds> members;
  members.reserve(n);
  for (int i = 0; i < n; ++i) {
    groups[i].me = i;
    scratch[i].resize(detail::record_rounds::scratch_bytes(n, mine[i].size() * sizeof(int), length * sizeof(int)));
    members.emplace_back(groups[i], std::as_bytes(std::span(mine[i])), std::as_writable_bytes(std::span(all[i])),
                         scratch[i].data(), starts);
  }
  const auto copy = [](const detail::strided_copy& plan) { detail::copy_on_host(plan); };
  for (int round = 0;; ++round) {
    std::vector<std::array<detail::transfer, 2>> posts;
    for (detail::record_rounds& member : members) {
      if (const auto post = member.next(copy)) posts.push_back(*post);
    }
    if (posts.empty()) {
      CHECK(round == static_cast<int>(std::bit_width(static_cast<unsigned>(n - 1))));
      return all;
    }
    REQUIRE(std::ssize(posts) == n);
    for (int i = 0; i < n; ++i) {
      const detail::transfer& send = posts[i][0];
      const detail::transfer& receive = posts[send.peer][1];
      REQUIRE((receive.peer == i && receive.bytes == send.bytes));
      if (send.bytes != 0) std::memcpy(receive.data, send.data, send.bytes);
    }
  }
}

TEST_CASE("records of every form reach every member in ceil(log2 N) rounds") {
  const int n = GENERATE(1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 100, 1024);
  INFO(n << " members");
  std::vector<records> one(n);
  std::vector<records> uneven(n);
  std::vector<records> each(n);
  std::vector<records> transposed(n, records(n));
  std::vector<mx::index_t> starts{0};
  int total = 0;
  for (int i = 0; i < n; ++i) {
    one[i] = {2 * i, 2 * i + 1};
    uneven[i] = iota<int>(i * 5 % 3, total);
    total += i * 5 % 3;
    starts.push_back(total * mx::index_t{sizeof(int)});
    each[i] = iota<int>(n, i * n);
    for (int j = 0; j < n; ++j) transposed[j][i] = each[i][j];
  }
  CHECK((exchanged(one, std::size_t{2} * n) == std::vector(n, iota<int>(mx::index_t{2} * n))));
  CHECK((exchanged(uneven, total, starts) == std::vector(n, iota<int>(total))));
  CHECK((exchanged(each, n) == transposed));
  CHECK((exchanged(std::vector<records>(n), 0) == std::vector<records>(n)));
}

}  // namespace test::record_rounds
