# nvcc keeps the PTX of the behavioural suite, so every kernel that the suite launches is checked at no further build.

function(meshax_keep_ptx target folder)
  file(MAKE_DIRECTORY ${folder})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--keep;--keep-dir=${folder}>")
endfunction()

function(meshax_keep_suite_ptx directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^test_.*_gpu$")
  foreach(target IN LISTS targets)
    meshax_keep_ptx(${target} ${PROJECT_BINARY_DIR}/ptx/suite)
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    meshax_keep_suite_ptx(${child})
  endforeach()
endfunction()

cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}/tests CALL meshax_keep_suite_ptx ${PROJECT_SOURCE_DIR}/tests)

add_library(bad_kernels OBJECT bad_kernels.cu)
target_link_libraries(bad_kernels PRIVATE meshax::gpu)
set_target_properties(bad_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
meshax_keep_ptx(bad_kernels ${PROJECT_BINARY_DIR}/ptx/bad)

set(check python3 ${CMAKE_CURRENT_LIST_DIR}/check_kernels.py ${CUDAToolkit_BIN_DIR}/ptxas)
add_test(NAME kernels.suite
  COMMAND ${check} ${PROJECT_BINARY_DIR}/ptx/suite --also sm_90
    --require move_rows_kernel --require strided_copy_kernel
    --wide "run_kernel.*test::alignments::(difference|mixed_sizes|scale_and_add)"
    --wide "(pool_parts|serve_chunks|copy_sequences)_step<[^>]*float>" --wide sum_due_tiles_step)
set_tests_properties(kernels.suite PROPERTIES LABELS gpu-build TIMEOUT 300)

function(meshax_expect_kernel_fault name report)
  add_test(NAME kernels.bad.${name} COMMAND ${check} ${PROJECT_BINARY_DIR}/ptx/bad --also sm_90 --wide copies_in_pieces)
  set_tests_properties(kernels.bad.${name} PROPERTIES LABELS gpu-build TIMEOUT 300 PASS_REGULAR_EXPRESSION "${report}")
endfunction()
meshax_expect_kernel_fault(local_array " 256 bytes of local memory[^\n]*indexes_a_local_array")
meshax_expect_kernel_fault(spills "sm_90: [^\n]* [1-9][0-9]* of spills[^\n]*crowds_a_wide_block")
meshax_expect_kernel_fault(narrow_words "narrower than 16 bytes[^\n]*copies_in_pieces")
meshax_expect_kernel_fault(narrow_stores "no 16-byte st[^\n]*copies_in_pieces")

# The maps of bench_gpu_costs. Where sizes differ, only the widest array has 16-byte accesses.
if(TARGET test_gpu_backend)
  meshax_keep_ptx(test_gpu_backend ${PROJECT_BINARY_DIR}/ptx/backend)
  add_test(NAME kernels.maps COMMAND ${check} ${PROJECT_BINARY_DIR}/ptx/backend --only 5bench4maps
    --wide tile_kernel --wide maps::add --wide saxpy --wide sum_and_product --wide "run_kernel.*plus_function"
    --wide-loads "fold_share_step.*times_function"
    --wide "affine<float>.*<float const" --wide "affine<unsigned char>" --wide "affine<meshax::half>.*half const")
  set_tests_properties(kernels.maps PROPERTIES LABELS gpu-build TIMEOUT 300)
endif()
