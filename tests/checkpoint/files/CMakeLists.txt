# What checkpoints do with files, whatever the devices. The folder above has what depends on the devices.
meshax_join_sources(joined checkpoint_files.cpp slices.cpp folders.cpp series.cpp damage.cpp crash.cpp unheard.cpp
  format.cpp ocdbt.cpp orbax.cpp safetensors.cpp other_tools.cpp dump.cpp chains.cpp table_damage.cpp table_memory.cpp)
meshax_add_test_program(test_checkpoint_files ${joined} system_calls.cpp)
target_link_libraries(test_checkpoint_files PRIVATE meshax_compiled_checkpoint)
target_compile_definitions(test_checkpoint_files PRIVATE MESHAX_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
add_test(NAME checkpoint.files COMMAND test_checkpoint_files)
set_tests_properties(checkpoint.files PROPERTIES LABELS cpu TIMEOUT 600)
if(IS_DIRECTORY /dev/shm)
  # Its tens of thousands of tiny files take several times longer on a disk.
  set_tests_properties(checkpoint.files PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()

add_executable(test_checkpoint_no_codecs no_codecs.cpp)
target_link_libraries(test_checkpoint_no_codecs PRIVATE meshax::checkpoint meshax_warnings)
target_compile_options(test_checkpoint_no_codecs PRIVATE -O0)
add_test(NAME checkpoint.no_codecs COMMAND test_checkpoint_no_codecs)
set_tests_properties(checkpoint.no_codecs PROPERTIES LABELS cpu
  PASS_REGULAR_EXPRESSION "^meshax: w/0 needs zlib, .* -lz\nmeshax: w/0 needs c-blosc, .* -lblosc\n$")

set(python ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python)
if(EXISTS ${python} AND MESHAX_BUILD_EXAMPLES AND CLI11_FOUND)
  add_test(NAME checkpoint.python COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/python_tools.py
    $<TARGET_FILE:test_checkpoint_files> $<TARGET_FILE:reshard_checkpoint>)
  add_test(NAME checkpoint.orbax COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/python_orbax.py
    $<TARGET_FILE:test_checkpoint_files> $<TARGET_FILE:reshard_checkpoint>)
  set_tests_properties(checkpoint.python checkpoint.orbax PROPERTIES LABELS cpu TIMEOUT 600)
else()
  message(STATUS "meshax: no test of checkpoints in Python; it needs scripts/setup --all and the examples")
endif()
if(EXISTS ${python} AND NOT meshax_lacks_codecs)
  add_test(NAME checkpoint.other_tools COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/other_tools.py
    $<TARGET_FILE:test_checkpoint_files>)
  set_tests_properties(checkpoint.other_tools PROPERTIES LABELS cpu TIMEOUT 600)
else()
  message(STATUS "meshax: no test against Zarr's tools and safetensors; it needs scripts/setup --all")
endif()

# libFuzzer comes with clang, whichever compiler builds the rest.
find_program(MESHAX_FUZZ_COMPILER clang++-19)
if(MESHAX_FUZZ_COMPILER)
  set(fuzzer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fuzz_checkpoint)
  set(codec_flags "")
  foreach(codec IN LISTS meshax_codecs)
    list(APPEND codec_flags -DMESHAX_LINK_${codec} -idirafter ${MESHAX_${codec}_INCLUDE_DIR} ${MESHAX_${codec}_LIBRARY})
  endforeach()
  add_custom_command(OUTPUT ${fuzzer}
    COMMAND ${MESHAX_FUZZ_COMPILER} -std=c++20 -gline-tables-only -fsanitize=fuzzer,address,undefined
      -fno-sanitize-recover=all -I${PROJECT_SOURCE_DIR}/include -idirafter ${MESHAX_JSON_INCLUDE_DIR}
      -idirafter ${MESHAX_ZSTD_INCLUDE_DIR} -MD -MF fuzz.d ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.cpp ${MESHAX_ZSTD_LIBRARY}
      ${codec_flags} -Wl,--wrap=mmap -o ${fuzzer}
    DEPENDS fuzz.cpp DEPFILE fuzz.d VERBATIM)
  add_custom_target(fuzz_checkpoint ALL DEPENDS ${fuzzer})
  file(GLOB seeds CONFIGURE_DEPENDS fuzz_seeds/*)
  list(JOIN seeds "," seeds)
  add_test(NAME checkpoint.fuzz COMMAND ${fuzzer} -seed=1 -runs=20000 -malloc_limit_mb=128 -seed_inputs=${seeds})
  set_tests_properties(checkpoint.fuzz PROPERTIES LABELS cpu TIMEOUT 600)
endif()

# Never built. It tells clang-tidy how to compile the fuzzer.
add_library(fuzz_checkpoint_source OBJECT EXCLUDE_FROM_ALL fuzz.cpp)
target_link_libraries(fuzz_checkpoint_source PRIVATE meshax_compiled_checkpoint meshax_warnings)
