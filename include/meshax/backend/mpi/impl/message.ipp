#pragma once

#include <algorithm>
#include <cstring>

#include <meshax/backend/mpi/message.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

void described_calls::hear(std::uint64_t call, std::string text) {
  if (heard_.size() < kept) heard_.emplace_back();
  heard_[next_heard_++ % kept] = {call, std::move(text)};
}

std::string described_calls::text_of(std::uint64_t call) const {
  const auto found = std::ranges::find_if(heard_, [call](const auto& each) { return each.first == call; });
  return found != heard_.end() ? found->second : "another call";
}

int mpi_message::seal(described_calls& calls, const operation& described) {
  const std::size_t inside = enclosed_of(what.bytes);
  if (has_body() && body() != what.data) std::memcpy(body(), what.data + inside, what.bytes - inside);
  const std::size_t text_bytes =
      calls.is_news(call) ? to_string(described).copy(reinterpret_cast<char*>(enclosed() + inside), longest_text) : 0;
  return enclose(call, what, text_bytes);
}

std::optional<std::string> mpi_message::open(described_calls& calls, int self) {
  const header head = read_header();
  const std::size_t bytes = head.lengths >> 8;
  if (const std::size_t text_bytes = head.lengths & longest_text; text_bytes != 0)
    calls.hear(head.call, {reinterpret_cast<const char*>(enclosed() + enclosed_of(bytes)), text_bytes});
  if (head.call == call && bytes == what.bytes) return std::nullopt;
  return disagreement_text({self, to_string(op).substr(0, longest_text), what.bytes, op.advice},
                           {what.peer, calls.text_of(head.call), bytes});
}

std::string mpi_message::waiting() const {
  return concat("waiting in ", op, what.sends ? " to send to device " : " to receive from device ", what.peer);
}

mpi_bytes::mpi_bytes(std::size_t bytes) : count_(bytes <= INT_MAX ? static_cast<int>(bytes) : 1) {
  if (bytes <= INT_MAX) return;
  constexpr std::size_t piece = std::size_t{1} << 30;
  std::array<MPI_Datatype, 2> types{MPI_BYTE, MPI_BYTE};
  const std::array counts{static_cast<int>(bytes / piece), static_cast<int>(bytes % piece)};
  const std::array starts{MPI_Aint{0}, static_cast<MPI_Aint>(bytes - bytes % piece)};
  status_ = MPI_Type_contiguous(piece, MPI_BYTE, types.data());
  if (status_ != MPI_SUCCESS) return;
  status_ = MPI_Type_create_struct(2, counts.data(), starts.data(), types.data(), &type_);
  MPI_Type_free(types.data());
  if (status_ == MPI_SUCCESS) status_ = MPI_Type_commit(&type_);
}

}  // namespace meshax::detail
