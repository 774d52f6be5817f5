# Only the light header, optimised as users are told to.
meshax_add_test_program(test_lanes lanes.cpp)
target_link_libraries(test_lanes PRIVATE meshax::meshax meshax_counting_new)
target_compile_options(test_lanes PRIVATE -O2 -march=native -fno-math-errno)
add_test(NAME lanes COMMAND test_lanes)
set_tests_properties(lanes PROPERTIES LABELS cpu TIMEOUT 600)

# The same CPU code in a file that nvcc compiles. It needs no GPU.
if(MESHAX_HAS_CUDA)
  meshax_join_sources(joined lanes.cu lanes.cpp)
  meshax_add_test_program(test_lanes_nvcc ${joined})
  target_link_libraries(test_lanes_nvcc PRIVATE meshax::gpu meshax_counting_new)
  target_compile_options(test_lanes_nvcc PRIVATE -Xcompiler=-march=native)
  set_target_properties(test_lanes_nvcc PROPERTIES
    CUDA_ARCHITECTURES ${meshax_one_architecture} EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME lanes.nvcc COMMAND test_lanes_nvcc)
  set_tests_properties(lanes.nvcc PROPERTIES LABELS cpu TIMEOUT 600)
endif()
