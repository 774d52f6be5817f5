# The tutorials, joined into one translation unit so that the library is compiled once for all of them. Each is wrapped
# in a namespace, where its main is an ordinary function and its includes, repeated beforehand, do nothing.
#
#   tutorial.NAME              as a user's build runs it: on GPUs if there are some, and otherwise on CPU devices
#   tutorial.NAME.sim.LINK     the same object file, in the simulator
#   tutorial.NAME.alone        the file by itself, checked by the host compiler

set(folder ${PROJECT_SOURCE_DIR}/examples/tutorials)
include(${folder}/tutorials.cmake)

foreach(name IN LISTS tutorials)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name}.cpp)
  file(STRINGS ${folder}/${name}.cpp directives REGEX "^#(include|if|else|endif)")
  list(JOIN directives "\n" directives)
  string(APPEND includes "${directives}\n")
  string(APPEND bodies
    "namespace tutorial_${name} {\n#include \"${folder}/${name}.cpp\"  // NOLINT(bugprone-suspicious-include)\n}\n")
  string(APPEND entries "    {\"${name}\", tutorial_${name}::main},\n")
  list(APPEND needs ${${name}_needs})
endforeach()
file(CONFIGURE OUTPUT tutorial_includes.inc CONTENT "${includes}")
file(CONFIGURE OUTPUT tutorial_bodies.inc
  CONTENT "${bodies}const tutorial_list tutorials{\n${entries}};\n")

# The inputs are tiny, so optimising would only cost build time.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O0>)
include_directories(${CMAKE_CURRENT_BINARY_DIR})

add_library(tutorials_main OBJECT main.cpp)
target_compile_features(tutorials_main PRIVATE cxx_std_20)
target_link_libraries(tutorials_main PRIVATE meshax_warnings)

meshax_add_program(test_tutorials tutorials.cpp)
target_link_libraries(test_tutorials PRIVATE tutorials_main ${needs})
if(MESHAX_HAS_CUDA)
  set_target_properties(test_tutorials PROPERTIES CUDA_ARCHITECTURES ${meshax_one_architecture})
endif()

meshax_add_simulated_program(test_tutorials_sim test_tutorials WITHOUT tutorials_main CUDA::cufft)
if(TARGET test_tutorials_sim)
  target_sources(test_tutorials_sim PRIVATE simulated.cpp)
  if(CUDA::cufft IN_LIST needs)
    target_sources(test_tutorials_sim PRIVATE cufft.cu)
  endif()
endif()

set(check_alone ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DMESHAX_SEPARATE_COMPILATION
  -I${PROJECT_SOURCE_DIR}/include)
if(MESHAX_WARNINGS_AS_ERRORS)
  list(APPEND check_alone -Wshadow -Werror)  # Here the tutorial's names are global.
endif()
foreach(path IN ITEMS ${MESHAX_CCCL_INCLUDE_DIR} ${MESHAX_HANA_INCLUDE_DIR} ${MESHAX_FFTW_INCLUDE_DIR}
    ${MESHAX_JSON_INCLUDE_DIR} ${MESHAX_ZSTD_INCLUDE_DIR})
  if(EXISTS ${path} AND NOT path IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND check_alone -isystem ${path})
  endif()
endforeach()

foreach(name IN LISTS tutorials)
  add_test(NAME tutorial.${name} COMMAND test_tutorials ${name})
  add_test(NAME tutorial.${name}.alone COMMAND ${check_alone} ${folder}/${name}.cpp)
  set_tests_properties(tutorial.${name} tutorial.${name}.alone PROPERTIES LABELS examples TIMEOUT 300)
  foreach(link nccl copies)
    meshax_add_sim_test(tutorial.${name}.sim.${link} COMMAND test_tutorials_sim ${name} ${link} LABELS examples)
  endforeach()
endforeach()

if(MESHAX_BUILD_EXAMPLES)
  add_test(NAME tutorial.readme COMMAND 00_quickstart)
  set_tests_properties(tutorial.readme PROPERTIES
    LABELS examples TIMEOUT 300 PASS_REGULAR_EXPRESSION "^id 42 starts 42, 43, 44\n$")
endif()
