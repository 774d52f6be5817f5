// A C interface for peer.py. It builds with any dlpack.h: `newest` is the legacy tensor where there is no other.

#include <optional>
#include <string>
#include <vector>

#include <meshax/array/shard.hpp>
#include <meshax/cpu.hpp>
#include <meshax/dlpack.hpp>
#include <meshax/vmap.hpp>

namespace mx = meshax;

namespace {

struct x : mx::axis<"x"> {};
using rows = mx::spec<x, mx::none>;
using newest = mx::dlpack_ptr<>::element_type;

std::string message;
std::optional<mx::sharded_array<float, rows, mx::mesh<mx::cpu::platform, x>>> held;

auto mesh_of(int devices) { return mx::make_mesh<x>(mx::cpu::devices(devices)); }

template <class F>
const char* error_of(const F& f) {
  try {
    f();
    return nullptr;
  } catch (const mx::error& cause) {
    return (message = cause.what()).c_str();
  }
}

template <class Managed>
const char* hold(Managed* tensor) {
  return error_of([&] {
    std::vector<mx::dlpack_ptr<Managed>> tensors;
    tensors.emplace_back(tensor);
    held = mx::from_dlpack<float, rows>(mesh_of(1), std::move(tensors));
  });
}

/// Rows 2 and 3 of a (4, 3) array of 0, 1, 2..., whose mesh is gone on return.
template <class Managed>
Managed* second_shard(const float** address) {
  std::vector<float> values(12);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  auto array = mx::shard<rows>(mesh_of(2), mx::view<const float, 2>(values.data(), 4, 3));
  *address = array.local_shard(1).data_handle();
  return mx::to_dlpack<Managed>(array, 1).release();
}

#ifdef MISTAKES
struct point {
  float across, down;
};
void mistakes(mx::dlpack_ptr<>& tensor, mx::device<mx::mesh<mx::cpu::platform, x>>& device) {
  mx::from_dlpack<point, 1>(*tensor);
  mx::to_dlpack<DLManagedTensor>(std::as_const(*held), 0);
  mx::from_dlpack<float, 1>(device, tensor);
}
#endif

}  // namespace

extern "C" {

bool is_versioned() { return !std::is_same_v<newest, DLManagedTensor>; }

newest* export_newest(const float** address) { return second_shard<newest>(address); }
DLManagedTensor* export_legacy(const float** address) { return second_shard<DLManagedTensor>(address); }

const char* hold_newest(newest* tensor) { return hold(tensor); }
const char* hold_legacy(DLManagedTensor* tensor) { return hold(tensor); }
float* held_address() { return held ? held->local_shard(0).data_handle() : nullptr; }
void drop_held() { held.reset(); }

/// Borrows a strided vector, and returns its squares.
const char* squares(const newest* tensor, newest** result) {
  return error_of([&] {
    const auto square = [](double value) { return value * value; };
    *result = mx::to_dlpack(mx::vmap(square)(mx::from_dlpack<const double, 1>(*tensor))).release();
  });
}

}  // extern "C"
