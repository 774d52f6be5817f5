meshax_add_suite(in_kernel SOURCES named_axes.cpp LABELS xmap)

if(MESHAX_HAS_CUDA)
  add_test(NAME in_kernel.shuffles COMMAND ${CMAKE_COMMAND}
    "-DCOMPILE=${CMAKE_CUDA_COMPILER};-std=c++20;-arch=sm_90;-DNDEBUG;-I${PROJECT_SOURCE_DIR}/include"
    -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/shuffles.cu -P ${CMAKE_CURRENT_SOURCE_DIR}/count_shuffles.cmake)
  set_tests_properties(in_kernel.shuffles PROPERTIES LABELS "cpu;xmap" TIMEOUT 600)
endif()
