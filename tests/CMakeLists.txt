find_package(Catch2 REQUIRED)

# Optimising the tests further costs more build time than it saves in running them.
meshax_optimise_lightly()

add_library(meshax_catch_main STATIC support/main.cpp)
target_include_directories(meshax_catch_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(meshax_catch_main PUBLIC cxx_std_20)
target_compile_options(meshax_catch_main PRIVATE -O0)
target_link_libraries(meshax_catch_main PUBLIC Catch2::Catch2)

include(support/suites.cmake)
if(MESHAX_HAS_CUDA)
  include(support/clang_cuda.cmake)
endif()

meshax_add_subfolders()
meshax_finish_suites()
