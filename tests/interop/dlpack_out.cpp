#include <complex>
#include <optional>
#include <thread>

#include <meshax/dlpack.hpp>

#include "common.hpp"
#include "support/short_floats.hpp"

namespace test::interop::dlpack_out {

template <class T>
constexpr bool has_type(int code, int bits) {
  constexpr DLDataType type = mx::detail::dlpack_type<T>();
  return type.code == code && type.bits == bits && type.lanes == 1;
}
static_assert(has_type<bool>(kDLBool, 8) && has_type<std::int8_t>(kDLInt, 8) && has_type<std::uint64_t>(kDLUInt, 64));
static_assert(has_type<mx::half>(kDLFloat, 16) && has_type<const mx::bfloat16>(kDLBfloat, 16));
static_assert(has_type<double>(kDLFloat, 64) && has_type<std::complex<float>>(kDLComplex, 64));
static_assert(has_type<platform_half>(kDLFloat, 16) && has_type<const platform_bfloat16>(kDLBfloat, 16));
static_assert(has_type<long long>(kDLInt, 64) && has_type<std::byte>(kDLUInt, 8));

constexpr DLDeviceType device_type = platform::on_host ? kDLCPU : kDLCUDA;

SUITE_CASE("a shard is exported in place, ordered on the consumer's stream, and outlives its mesh") {
  const own_stream consumer;
  mx::dlpack_ptr<> tensor;
  {
    auto doubled = mx::vmap(twice{})(mx::shard<split>(line(2), iota<int>(5)));
    // [out]
    tensor = mx::to_dlpack(doubled, 0, consumer.get());
    // [out]
    CHECK(tensor->dl_tensor.data == first_of(doubled));
    CHECK(read_on(consumer.get(), tensor->dl_tensor.data, 3) == ints{0, 2, 4});
    CHECK(mx::to_dlpack(std::as_const(doubled), 1)->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    CHECK(mx::to_dlpack<DLManagedTensor>(doubled, 1)->dl_tensor.shape[0] == 2);
    CHECK_ERROR(mx::to_dlpack(doubled, 2), "no device 2");
  }
  CHECK(tensor->version.major == DLPACK_MAJOR_VERSION);
  CHECK(tensor->flags == 0);
  CHECK(tensor->dl_tensor.device.device_type == device_type);
  CHECK(read_on(consumer.get(), tensor->dl_tensor.data, 3) == ints{0, 2, 4});

  // The consumer's work is still enqueued when another thread calls the deleter.
  const mx::view<int, 1> values(static_cast<int*>(tensor->dl_tensor.data), 3);
  mx::vmap(twice{})(values, mx::into(values), consumer.get());
  std::thread([managed = tensor.release()] { managed->deleter(managed); }).join();
}

SUITE_CASE("blocks are exported with their shape, strides, device and constness") {
  const auto in = mx::shard<split>(line(2), iota<int>(12));
  std::vector<mx::dlpack_ptr<>> tensors(4);
  mx::shard_map([&](auto& device, auto block) {
    if (device.id() == 0) return;
    tensors[0] = mx::to_dlpack(block.reshaped(2, 3));
    tensors[1] = mx::to_dlpack(mx::vmap(twice{})(block).rows(4, 6));
    tensors[2] = mx::to_dlpack(block.rows(1, 1));
    tensors[3] = mx::to_dlpack(mx::zeros<double>(device));
  })(in);
  const DLTensor& matrix = tensors[0]->dl_tensor;
  CHECK(matrix.data == in.local_shard(1).data_handle());
  CHECK(std::vector<index_t>{matrix.ndim, matrix.shape[0], matrix.shape[1], matrix.strides[0], matrix.strides[1]} ==
        std::vector<index_t>{2, 2, 3, 3, 1});
  CHECK(tensors[0]->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  CHECK(tensors[1]->flags == 0);
  CHECK(tensors[2]->dl_tensor.data == nullptr);
  CHECK(tensors[3]->dl_tensor.ndim == 0);
#ifdef MESHAX_TEST_GPU
  check_mentions(in.mesh().device_name(1), "GPU " + std::to_string(matrix.device.device_id));
  const mx::detail::current_gpu scope(matrix.device.device_id);
#endif
  CHECK(read_on({}, tensors[1]->dl_tensor.data, 2) == ints{20, 22});
}

SUITE_CASE("what vmap returns moves into a tensor") {
  const auto mesh = line(1);
  auto values = mx::shard<split>(mesh, ints{1, 2, 3});
  const own_stream consumer;
  auto result = mx::vmap(twice{})(values.local_shard(0), mesh.stream(0));
  const int* address = result.data();
#ifdef MESHAX_TEST_GPU
  const cuda::stream_ref stream = consumer.get();
  const auto tensor = mx::to_dlpack(std::move(result), stream);
  CHECK(mx::to_dlpack(values, 0, stream)->dl_tensor.data == first_of(values));
#else
  const platform::stream stream;
  const auto tensor = mx::to_dlpack(std::move(result));
#endif
  CHECK(tensor->dl_tensor.data == address);
  CHECK(tensor->dl_tensor.device.device_type == device_type);
  CHECK(read_on(consumer.get(), address, 3) == ints{2, 4, 6});
  const auto view = mx::from_dlpack<int, 1>(*tensor, stream);
  mx::vmap(twice{})(view, mx::into(view), consumer.get());
  CHECK_ERROR(mx::to_dlpack(std::move(result)), "moved from");  // NOLINT(bugprone-use-after-move)
}

}  // namespace test::interop::dlpack_out
