# Sets meshax_clang_cuda_flags, with which clang's tools read the host side of a CUDA file, kernels included.

# clang 19 includes these in every CUDA file. CUDA 13 has dropped the first, and the second comes only with cuRAND.
set(shims ${PROJECT_BINARY_DIR}/clang_cuda)
foreach(header texture_fetch_functions.h curand_mtgp32_kernel.h)
  file(CONFIGURE OUTPUT ${shims}/${header} CONTENT "")
endforeach()

cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
set(meshax_clang_cuda_flags -xcuda --cuda-host-only --cuda-path=${toolkit} --cuda-gpu-arch=sm_80 -nocudalib
  -isystem${shims} -isystem${MESHAX_CCCL_INCLUDE_DIR} -I${PROJECT_SOURCE_DIR}/include
  --include=${CMAKE_CURRENT_LIST_DIR}/clang_cuda.hpp -Wno-unknown-cuda-version -Wno-unknown-attributes -Wno-unknown-pragmas)

# scripts/tidy.py puts these in place of nvcc's options.
string(JOIN "\n" lines ${meshax_host_warnings} ${meshax_clang_cuda_flags})
file(CONFIGURE OUTPUT ${shims}/flags.txt CONTENT "${lines}\n")
